package rules

import (
	"bytes"
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/spillway-go/spillway/adaptive"
)

// Format writes config as a rule file that [Parse] reads back to the same
// settings. Fields at their zero value are left out, and so is what only code can
// give; space around a name does not count. The error is that of [adaptive.Config.Validate].
func Format(config adaptive.Config) ([]byte, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	text := fmt.Appendf(nil, "version: %d\n", Version)
	top := layouts{}.encode(reflect.ValueOf(config), "")
	for section := range slices.Chunk(top.Content, 2) {
		// One guard at a time: the writer keeps much memory for each node until it ends.
		entries, indent := section, ""
		if len(section[1].Content) > 0 {
			text, entries, indent = fmt.Appendf(text, "%s:\n", section[0].Value), section[1].Content, "  "
		}
		for entry := range slices.Chunk(entries, 2) {
			part, err := yaml.Dump(&yaml.Node{Kind: yaml.MappingNode, Content: entry}, yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1))
			if err != nil {
				return nil, err
			}
			for line := range bytes.Lines(part) {
				text = append(append(text, indent...), line...)
			}
		}
	}
	return text, nil
}

func plainNode(value string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: value} }

// textNode is quoted wherever it might be read as anything but this text.
func textNode(value string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
	if value == "<<" || strings.ContainsFunc(value, func(r rune) bool { return !strconv.IsPrint(r) }) {
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}

func (l layouts) encode(v reflect.Value, field string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.MappingNode}
	switch {
	case isScalar(v):
		return encodeScalar(v, field)
	case v.Kind() == reflect.Pointer:
		return l.encode(v.Elem(), field)
	case v.Kind() == reflect.Slice:
		n.Kind = yaml.SequenceNode
		for _, item := range v.Seq2() {
			n.Content = append(n.Content, l.encode(item, field))
		}
	case v.Kind() == reflect.Map:
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		for _, key := range keys {
			n.Content = append(n.Content, textNode(key.String()), l.encode(v.MapIndex(key), field))
		}
	default:
		for _, s := range l.of(v.Type()) {
			if value := v.FieldByIndex(s.Index); !value.IsZero() {
				n.Content = append(n.Content, textNode(s.key), l.encode(value, s.Name))
			}
		}
	}
	return n
}

func encodeScalar(v reflect.Value, field string) *yaml.Node {
	if off := offValue(field); off != 0 && v.Int() == off {
		return plainNode("off")
	}
	switch value := v.Interface().(type) {
	case string:
		return textNode(value)
	case encoding.TextMarshaler:
		text, _ := value.MarshalText() // validation has accepted it
		return textNode(string(text))
	default:
		return plainNode(fmt.Sprint(value))
	}
}
