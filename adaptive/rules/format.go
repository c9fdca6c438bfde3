package rules

import (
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
	top := layouts{}.encode(reflect.ValueOf(config), "")
	top.Content = slices.Insert(top.Content, 0, textNode("version"), plainNode(strconv.Itoa(Version)))
	return yaml.Dump(top, yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1))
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
