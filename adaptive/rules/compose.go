package rules

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/loaderlimits"
	"go.yaml.in/yaml/v4/plugin/tabindent"
)

const (
	maxBytes = 8 << 20
	// The parser spends hundreds of bytes on an entry that takes two to write, and
	// cannot be stopped part way, so entries are counted before it starts.
	maxEntries = 500_000
	// With every alias written out, a file may have this many keys and values,
	// and this much text.
	maxNodes    = 1_000_000
	maxExpanded = 4 * maxBytes
	// Each of a quota's rates becomes a table, which is far larger than its text.
	maxRates = 100_000
	// So is a guard, quota, route or feature, which "{}" is enough to write.
	maxSections = 100_000
	// Settings nest six deep.
	maxDepth = 64
)

// compose returns the one document in data, or reports why not and returns nil.
func (d *document) compose(data []byte) *yaml.Node {
	if len(data) > maxBytes {
		d.report(d.root, fmt.Sprintf("the file is larger than the limit of %d MiB", maxBytes>>20))
		return nil
	}
	if countEntries(data) > maxEntries {
		d.report(d.root, fmt.Sprintf("the file is past the limit of %d keys, list items and comments", maxEntries))
		return nil
	}
	var top *yaml.Node
	loader, err := yaml.NewLoader(bytes.NewReader(joinSurrogates(data)),
		yaml.WithPlugin(loaderlimits.New(loaderlimits.DepthValue(maxDepth))), yaml.WithPlugin(tabindent.New()))
	for err == nil {
		var next yaml.Node
		if err = loader.Load(&next); err != nil || len(next.Content) == 0 || isNull(next.Content[0]) {
			continue
		}
		if top != nil {
			d.report(&place{line: next.Line, column: next.Column}, `a second YAML document begins here: want one, without "---" inside it`)
			return nil
		}
		top = next.Content[0]
	}
	switch {
	case !errors.Is(err, io.EOF):
		d.syntaxError(err, data)
	case top == nil:
		d.report(d.root, fmt.Sprintf(`the file is empty: want at least "version: %d"`, Version))
	case !(extents{}).of(top).allowed():
		d.report(d.root, fmt.Sprintf("with its aliases written out, the file is past the limit of %d keys and values or %d MiB",
			maxNodes, maxExpanded>>20))
	default:
		return top
	}
	return nil
}

// countEntries counts the punctuation that can begin a key, a list item or a
// comment. It knows no YAML, so such a mark inside a text counts too.
func countEntries(data []byte) (n int) {
	begun := false // the entry that the next colon belongs to has been counted
	for i, c := range data {
		switch c {
		case ',', '{', '[', '?':
			n, begun = n+1, true
		case ':':
			if !begun {
				n++
			}
			begun = false
		case '-':
			if i+1 == len(data) || data[i+1] <= ' ' || data[i+1] > '~' {
				n++
			}
		case '#':
			if i == 0 || data[i-1] != '#' {
				n++
			}
		case '}', ']', '\n', '\r':
			begun = false
		}
	}
	return n
}

var escapes = regexp.MustCompile(`\\\\|\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}`)

// joinSurrogates rewrites the one thing in JSON that YAML does not read: a
// character escaped as two halves.
func joinSurrogates(data []byte) []byte {
	if !json.Valid(bytes.TrimPrefix(data, []byte("\ufeff"))) {
		return data
	}
	return escapes.ReplaceAllFunc(data, func(escape []byte) []byte {
		var text string
		_ = json.Unmarshal(fmt.Appendf(nil, `"%s"`, escape), &text) // the pattern matches only valid escapes
		quoted := strconv.QuoteToASCII(text)
		return []byte(quoted[1 : len(quoted)-1])
	})
}

func (d *document) syntaxError(err error, data []byte) {
	at, message := &place{}, err.Error()
	if syntax, ok := errors.AsType[*yaml.LoadError](err); ok {
		at.line, at.column, message = syntax.Mark.Line, syntax.Mark.Column, syntax.Message
		if syntax.ContextMsg != "" && syntax.ContextMark.Line > 0 {
			message += fmt.Sprintf(" (%s from line %d)", syntax.ContextMsg, syntax.ContextMark.Line)
		}
	}
	message = fmt.Sprintf("not valid YAML: %.300s", message)
	// The fault may be on an earlier line than the parser's, and cannot be seen.
	number := 0
	for line := range bytes.Lines(data) {
		if number++; number > at.line {
			break
		}
		if code, _, _ := bytes.Cut(line, []byte("#")); bytes.ContainsRune(code, '\u00a0') {
			message += fmt.Sprintf("; line %d has a no-break space, which YAML does not count as a space", number)
			break
		}
		if number == at.line {
			message += fmt.Sprintf("; the line is %.60q", bytes.TrimRight(line, "\r\n"))
		}
	}
	d.report(at, message)
}

// extent is the size of a node with its aliases written out.
type extent struct{ nodes, bytes int }

func (e extent) allowed() bool { return e.nodes <= maxNodes && e.bytes <= maxExpanded }

// extents remembers anchored nodes, so that measuring visits each node once.
type extents map[*yaml.Node]extent

func (known extents) of(n *yaml.Node) extent {
	n = resolve(n)
	if n.Anchor != "" {
		if e, ok := known[n]; ok {
			return e
		}
		known[n] = extent{nodes: maxNodes + 1} // a node that holds itself has no end
	}
	total := extent{1, len(n.Value)}
	for _, child := range n.Content {
		e := known.of(child)
		if total = (extent{total.nodes + e.nodes, total.bytes + e.bytes}); !total.allowed() {
			break
		}
	}
	if n.Anchor != "" {
		known[n] = total
	}
	return total
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// describe names what was found, for a message.
func describe(n *yaml.Node) string {
	switch {
	case n.Kind == yaml.MappingNode:
		return "a mapping"
	case n.Kind == yaml.SequenceNode:
		return "a list"
	case isNull(n):
		return "nothing"
	}
	return fmt.Sprintf("%.80q", n.Value)
}

// at returns the place below p where n was written.
func (p *place) at(n *yaml.Node, label string) *place {
	return &place{parent: p, label: label, line: n.Line, column: n.Column}
}

// pair is one entry of a mapping.
type pair struct {
	key   string
	value *yaml.Node
	place *place
}

// pairs returns a mapping's entries, with those that "<<" merges into it. Keys
// that are equal after fold count as one.
func (d *document) pairs(n *yaml.Node, at *place, fold func(string) string) []pair {
	type origin struct{ mapping, line int }
	var (
		all      []pair
		seen     = map[string]origin{}
		mappings int
		gather   func(*yaml.Node)
	)
	gather = func(n *yaml.Node) {
		if n.Kind != yaml.MappingNode {
			d.refuse(at, `want a mapping of "key: value" lines, found `+describe(n))
			return
		}
		mappings++
		var merged []*yaml.Node
		for i := 0; i+1 < len(n.Content); i += 2 {
			key, value := resolve(n.Content[i]), resolve(n.Content[i+1])
			here, id := at.at(n.Content[i], key.Value), fold(key.Value)
			switch first, repeated := seen[id]; {
			case key.Kind != yaml.ScalarNode:
				d.report(here, "want a name as the key, found "+describe(key))
			case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
				merged = append(merged, value.Content...)
			case key.ShortTag() == "!!merge":
				merged = append(merged, value)
			case !repeated:
				seen[id] = origin{mappings, here.line}
				all = append(all, pair{strings.TrimSpace(key.Value), value, here})
			case first.mapping == mappings:
				d.report(here, fmt.Sprintf("already set on line %d", first.line))
			}
		}
		for _, source := range merged {
			gather(resolve(source))
		}
	}
	if !isNull(n) {
		gather(n)
	}
	return all
}

// header checks the format version and returns the other entries of the file.
// It is not ok if they must not be read as this version.
func (d *document) header(top *yaml.Node) (settings []pair, ok bool) {
	versioned := false
	for _, p := range d.pairs(top, d.root, foldKey) {
		switch {
		case foldKey(p.key) == "version":
			versioned = true
			if n, err := parseCount(strings.TrimSpace(p.value.Value)); err != nil || n != Version {
				d.report(p.place, fmt.Sprintf("want %d, the format that this release reads; found %s", Version, describe(p.value)))
				if n > Version {
					return nil, false
				}
			}
		case p.key != "$schema" && !strings.HasPrefix(strings.ToLower(p.key), "x-"):
			settings = append(settings, p)
		}
	}
	if !versioned && !d.root.unread {
		d.report(d.root.at(top, "version"), fmt.Sprintf(`missing: begin the file with "version: %d"`, Version))
	}
	return settings, true
}
