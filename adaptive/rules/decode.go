package rules

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/limiter"
)

// decode lays n over v, which belongs to the named struct field. It copies every
// map, slice and pointer before it writes, since the base shares them.
func (d *document) decode(n *yaml.Node, v reflect.Value, field string, at *place) {
	switch {
	case n.Style&yaml.TaggedStyle != 0 && !slices.Contains(plainTags(), n.ShortTag()):
		d.refuse(at, fmt.Sprintf("the tag %.40q has no meaning in a rule file", n.Tag))
	case isScalar(v):
		d.scalar(n, v, field, at)
	case v.Kind() == reflect.Struct:
		d.fields(d.pairs(n, at, foldKey), v, at)
	case v.Kind() == reflect.Map:
		d.entries(n, v, field, at)
	case v.Kind() == reflect.Slice:
		d.list(n, v, field, at)
	case n.Kind != yaml.MappingNode:
		d.refuse(at, `want the breaker's settings, or {} for its defaults ("no_breaker: true" takes it away); found `+describe(n))
	default:
		own := reflect.New(v.Type().Elem())
		if !v.IsNil() {
			own.Elem().Set(v.Elem())
		}
		v.Set(own)
		d.decode(n, own.Elem(), field, at)
	}
}

// hasRoom counts n more entries of a map or list, before they are made.
func (d *document) hasRoom(kind reflect.Type, n int) bool {
	if kind.Kind() == reflect.Struct && kind != reflect.TypeFor[limiter.Rate]() {
		d.sections += n
	}
	return d.excess() == ""
}

// excess names the limit that the settings read so far have passed, if any.
func (d *document) excess() string {
	switch {
	case d.rates > maxRates:
		return fmt.Sprintf("%d rates", maxRates)
	case d.sections > maxSections:
		return fmt.Sprintf("%d guards, quotas, routes and features", maxSections)
	}
	return ""
}

func plainTags() []string {
	return []string{"!!map", "!!seq", "!!str", "!!int", "!!float", "!!bool", "!!null"}
}

func (d *document) scalar(n *yaml.Node, v reflect.Value, field string, at *place) {
	if v.Type() == reflect.TypeFor[limiter.Rate]() {
		d.rates++
	}
	if n.Kind != yaml.ScalarNode || isNull(n) {
		d.refuse(at, fmt.Sprintf("want %s, found %s", expected(v), describe(n)))
	} else if err := setScalar(v, field, n.Value); err != nil {
		d.refuse(at, strings.TrimPrefix(err.Error(), "limiter: "))
	}
}

func (d *document) fields(pairs []pair, v reflect.Value, at *place) {
	known := d.layouts.of(v.Type())
	for _, p := range pairs {
		folded := foldKey(p.key)
		if i := slices.IndexFunc(known, func(s setting) bool { return s.folded == folded }); i >= 0 {
			s := known[i]
			d.decode(p.value, v.FieldByIndex(s.Index), s.Name, at.adopt(s.Name, p.place))
			continue
		}
		message, meant := unknownKey(p.key, known)
		d.refuse(p.place, message)
		if meant != nil && at.children[meant.Name] == nil {
			at.adopt(meant.Name, p.place)
		}
	}
	// Either of these two, written in the file, overrules the other in code.
	if policy, ok := reflect.TypeAssert[*adaptive.Policy](v.Addr()); ok {
		switch asked, declined := at.children["Breaker"] != nil, at.children["NoBreaker"] != nil; {
		case asked && !declined:
			policy.NoBreaker = false
		case !asked && declined && policy.NoBreaker:
			policy.Breaker = nil
		}
	}
}

func (d *document) entries(n *yaml.Node, v reflect.Value, field string, at *place) {
	pairs := d.pairs(n, at, strings.TrimSpace)
	if len(pairs) == 0 || !d.hasRoom(v.Type().Elem(), len(pairs)) {
		return
	}
	own := reflect.MakeMapWithSize(v.Type(), v.Len()+len(pairs))
	for key, value := range v.Seq2() {
		own.SetMapIndex(key, value)
	}
	for _, p := range pairs {
		key, value := reflect.ValueOf(p.key), reflect.New(v.Type().Elem()).Elem()
		if old := own.MapIndex(key); old.IsValid() {
			value.Set(old)
		}
		d.decode(p.value, value, field, at.adopt(entry(p.key), p.place))
		own.SetMapIndex(key, value)
	}
	v.Set(own)
}

// list replaces a list of texts, for which one text may stand. In a list of
// structs, an item changes the one that has its first field, or else is added.
func (d *document) list(n *yaml.Node, v reflect.Value, field string, at *place) {
	kind, items := v.Type().Elem(), n.Content
	switch {
	case n.Kind == yaml.SequenceNode || isNull(n) && kind.Kind() == reflect.Struct:
	case isNull(n): // with its last route commented out, a quota would spread to every call
		d.refuse(at, "want a list, found nothing: give an item, or remove the key")
		return
	case n.Kind == yaml.ScalarNode && kind.Kind() == reflect.String && !strings.Contains(n.Value, ","):
		items = []*yaml.Node{n}
	default:
		d.refuse(at, `want a list, in brackets or with "- " before each item; found `+describe(n))
		return
	}
	if !d.hasRoom(kind, len(items)) {
		return
	}
	own, inCode := reflect.Zero(v.Type()), map[string]int{}
	if kind.Kind() == reflect.Struct {
		own = reflect.AppendSlice(own, v)
		for i := range own.Len() {
			inCode[own.Index(i).Field(0).String()] = i
		}
	}
	for i, item := range items {
		here := at.at(item, entry(strconv.Itoa(i)))
		here.index = true
		index, item := own.Len(), resolve(item)
		var pairs []pair
		if kind.Kind() == reflect.Struct {
			pairs = d.pairs(item, here, foldKey)
			id := valueOf(pairs, d.layouts.of(kind)[0].folded)
			if old, ok := inCode[id]; ok {
				index = old
				delete(inCode, id)
			}
		}
		if index == own.Len() {
			own = reflect.Append(own, reflect.Zero(kind))
		}
		at.adopt(entry(strconv.Itoa(index)), here)
		if kind.Kind() == reflect.Struct {
			d.fields(pairs, own.Index(index), here)
		} else {
			d.decode(item, own.Index(index), field, here)
		}
	}
	v.Set(own)
}

func valueOf(pairs []pair, folded string) string {
	for _, p := range pairs {
		if foldKey(p.key) == folded {
			return strings.TrimSpace(p.value.Value)
		}
	}
	return ""
}
