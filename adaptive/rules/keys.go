package rules

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"github.com/spillway-go/spillway/adaptive"
)

// setting is a struct field that a rule file can write.
type setting struct {
	reflect.StructField
	key, folded string
}

// settingsOf returns the fields of t that are data. Deriving them from the
// struct gives a new Go field its key at once.
func settingsOf(t reflect.Type) []setting {
	var all []setting
	for f := range t.Fields() {
		wiring := t == reflect.TypeFor[adaptive.Config]() && (f.Name == "Stores" || f.Name == "Logger")
		if f.IsExported() && f.Type.Kind() != reflect.Func && !wiring {
			all = append(all, setting{f, keyFor(f.Name), foldKey(f.Name)})
		}
	}
	return all
}

// layouts remembers the settings of each struct for the length of one file.
type layouts map[reflect.Type][]setting

func (l layouts) of(t reflect.Type) []setting {
	if l[t] == nil {
		l[t] = settingsOf(t)
	}
	return l[t]
}

// keyFor spells a field's name in snake case: CPUCeiling is cpu_ceiling.
func keyFor(field string) string {
	lowerAt := func(i int) bool { return i < len(field) && unicode.IsLower(rune(field[i])) }
	var key strings.Builder
	for i, r := range field {
		if i > 0 && unicode.IsUpper(r) && (lowerAt(i-1) || lowerAt(i+1)) {
			key.WriteByte('_')
		}
		key.WriteRune(unicode.ToLower(r))
	}
	return key.String()
}

// foldKey makes max_wait, maxWait, max-wait and "Max Wait" one key.
func foldKey(key string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || unicode.IsSpace(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, key)
}

// unknownKey returns the message for a key that is none of known, and the
// setting that was probably meant.
func unknownKey(key string, known []setting) (message string, meant *setting) {
	if name, _, ok := strings.Cut(key, ":"); ok {
		return fmt.Sprintf("unknown key: put a space after the colon of %.80q", name+":"), nil
	}
	const longest = 40 // a longer key is no slip of the finger
	if folded := foldKey(key); len(folded) <= longest {
		best := max(1, len(folded)/3) + 1
		for i, s := range known {
			if d := distance(folded, s.folded); d < best {
				best, meant = d, &known[i]
			}
		}
		if meant == nil && len(folded) >= 3 {
			if i := slices.IndexFunc(known, func(s setting) bool {
				return strings.Contains(s.folded, folded) || strings.Contains(folded, s.folded)
			}); i >= 0 {
				meant = &known[i]
			}
		}
	}
	if meant != nil {
		return fmt.Sprintf("unknown key: did you mean %q?", meant.key), meant
	}
	keys := make([]string, len(known))
	for i, s := range known {
		keys[i] = s.key
	}
	return "unknown key: want one of " + strings.Join(keys, ", "), nil
}

// distance counts the letters to add, drop, change or swap to turn a into b.
func distance(a, b string) int {
	width := len(b) + 1
	table := make([]int, (len(a)+1)*width)
	for i := range len(a) + 1 {
		for j := range width {
			cell := i*width + j
			switch {
			case i == 0 || j == 0:
				table[cell] = i + j
			case a[i-1] == b[j-1]:
				table[cell] = table[cell-width-1]
			default:
				table[cell] = 1 + min(table[cell-1], table[cell-width], table[cell-width-1])
				if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
					table[cell] = min(table[cell], 1+table[cell-2*width-2])
				}
			}
		}
	}
	return table[len(table)-1]
}
