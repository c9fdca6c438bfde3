package rules

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/breaker"
	"github.com/spillway-go/spillway/limiter"
)

// errSyntax stands for "want <what is expected>, found <the text>".
var errSyntax = errors.New("syntax")

// isScalar reports whether v is written as one word or number.
func isScalar(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Struct:
		return v.Type() == reflect.TypeFor[limiter.Rate]()
	case reflect.Map, reflect.Slice, reflect.Pointer:
		return false
	}
	return true
}

// offValue returns what "off" means in the named field, or 0 if it has no meaning.
func offValue(field string) int64 {
	switch field {
	case "MaxWait", "Timeout":
		return int64(adaptive.Off)
	case "Streak":
		return breaker.Off
	}
	return 0
}

// zeroTrap explains the fields in which a written zero would read as "none" and
// act as a default that is the opposite.
func zeroTrap(field string) string {
	switch field {
	case "OffAt":
		return `"none" is ambiguous: write "never" to keep the feature on, or light, heavy or severe`
	case "MaxWait", "Streak":
		return `0 is ambiguous: write "off" for none, or leave the key out for the default`
	case "Cost":
		return `a cost is at least 1: write "exempt: true" for a free route`
	case "Burst":
		return `0 is ambiguous: write 1 for no burst, or leave the key out for the rate's count`
	case "Budget":
		return `a budget is above 0: write "attempts: 1" for no retries`
	}
	return ""
}

func expected(v reflect.Value) string {
	switch v.Addr().Interface().(type) {
	case *limiter.Rate:
		return "a rate such as 100/min"
	case *time.Duration:
		return "a duration with its unit, such as 250ms or 5s"
	case *float64:
		return "a share such as 80% or 0.8"
	case *int:
		return "a whole number, 0 or more"
	case *bool:
		return "true or false"
	case *string:
		return "text"
	}
	return fmt.Sprintf("a word such as %q", v.Interface())
}

func setScalar(v reflect.Value, field, raw string) (err error) {
	text := strings.ToLower(strings.TrimSpace(raw))
	switch target := v.Addr().Interface(); {
	case field == "Store" && (strings.Contains(text, "://") || strings.Contains(text, "@")):
		// The runtime would quote it, password and all, as a store that it does not know.
		return errors.New(`want a store's name, such as "redis", found an address: give that to the program`)
	case v.Kind() == reflect.String:
		v.SetString(strings.TrimSpace(raw))
	case text == "":
		err = errSyntax
	case offValue(field) != 0 && (text == "off" || text == "false"): // YAML 1.1 tools rewrite the one as the other
		v.SetInt(offValue(field))
	default:
		switch target := target.(type) {
		case encoding.TextUnmarshaler:
			err = target.UnmarshalText([]byte(raw))
		case *time.Duration:
			*target, err = parseDuration(text)
		case *float64:
			*target, err = parseShare(text)
		case *int:
			*target, err = parseCount(text)
		case *bool:
			*target, err = parseBool(text)
		default:
			err = fmt.Errorf("a rule file cannot hold a %v", v.Type())
		}
	}
	switch {
	case errors.Is(err, errSyntax) && offValue(field) != 0:
		return fmt.Errorf(`want %s, or "off"; found %.80q`, expected(v), raw)
	case errors.Is(err, errSyntax):
		return fmt.Errorf("want %s, found %.80q", expected(v), raw)
	case err == nil && v.IsZero() && zeroTrap(field) != "":
		return errors.New(zeroTrap(field))
	}
	return err
}

// parseDuration reads Go's durations, and the units that a rate's period may have.
func parseDuration(text string) (time.Duration, error) {
	if !strings.ContainsAny(text[:1], "0123456789.") {
		return 0, errSyntax
	}
	if d, err := time.ParseDuration(text); err == nil {
		return d, nil
	}
	if r, err := limiter.ParseRate("1/" + text); err == nil {
		return r.Per, nil
	}
	return 0, errSyntax
}

func parseShare(text string) (float64, error) {
	if number, ok := strings.CutSuffix(text, "%"); ok {
		text = strings.TrimSpace(number) + "e-2" // unlike a division, this rounds only once
	}
	share, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(share) || share < 0 || share > 1 {
		return 0, errSyntax
	}
	return share, nil
}

// countSyntax leaves out "1.000" and "010", which mean different numbers to
// different readers.
var countSyntax = regexp.MustCompile(`^\+?(0|[1-9]\d*|[1-9]\d{0,2}(?:[,_]\d{3})+)(?:\.00?)?$`)

func parseCount(text string) (int, error) {
	if m := countSyntax.FindStringSubmatch(text); m != nil {
		if n, err := strconv.Atoi(strings.ReplaceAll(strings.ReplaceAll(m[1], ",", ""), "_", "")); err == nil {
			return n, nil
		}
	}
	return 0, errSyntax
}

func parseBool(text string) (bool, error) {
	switch text {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, errSyntax
}
