package adaptive

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
)

// pattern is a parsed [Route.Match].
type pattern struct {
	method   string
	segments []string // "" stands for any one segment
	subtree  bool
	slashed  bool // written with a final "/{$}"
}

func parsePattern(text string) (pattern, error) {
	var p pattern
	fields := strings.Fields(text)
	if len(fields) == 2 && !strings.Contains(fields[0], "/") {
		p.method, fields = strings.ToUpper(fields[0]), fields[1:]
	}
	if len(fields) != 1 || !strings.HasPrefix(fields[0], "/") {
		return p, fmt.Errorf(`%.80q must be a path with an optional method, such as "/cart/" or "GET /user/{id}"`, text)
	}
	segments := strings.Split(fields[0][1:], "/")
	for i, segment := range segments {
		last := i == len(segments)-1
		wild := strings.HasPrefix(segment, "{") && strings.HasSuffix(segment, "}")
		switch rest := segment == "" || wild && strings.HasSuffix(segment, "...}"); {
		case last && segment == "{$}":
			p.slashed = true
		case last && rest:
			p.subtree = true
		case rest, segment == "{$}", segment == ".", segment == "..":
			return p, fmt.Errorf("%.80q cannot have the segment %q there", text, segment)
		case wild:
			p.segments = append(p.segments, "")
		case strings.ContainsAny(segment, "{}*"):
			return p, errors.New(`a wildcard is a whole segment, "{name}", and a final "/" matches everything below`)
		default:
			if decoded, err := url.PathUnescape(segment); err == nil && !strings.Contains(decoded, "/") {
				segment = decoded
			}
			p.segments = append(p.segments, segment)
		}
	}
	return p, nil
}

// shape is equal for patterns that match the same calls.
func (p pattern) shape() string { return fmt.Sprintf("%s %q %t", p.method, p.segments, p.subtree) }

// cleanPath resolves dots and doubled slashes, so that no other spelling of a
// path escapes its quota.
func cleanPath(raw string) string {
	if raw == "" {
		return ""
	}
	return path.Clean(raw)
}

// matches takes a path from cleanPath.
func (p *pattern) matches(method, path string) bool {
	if path == "" || p.method != "" && p.method != method && (p.method != "GET" || method != "HEAD") {
		return false
	}
	rest := strings.TrimPrefix(path, "/")
	for _, want := range p.segments {
		var segment string
		segment, rest, _ = strings.Cut(rest, "/")
		if segment == "" || want != "" && want != segment {
			return false
		}
	}
	return p.subtree || rest == ""
}

// plainly reports whether a path that matches once cleaned does so as it was
// sent. A router may send "/a/../healthz" or "/healthz/" to another handler,
// which must not share the exemption of "/healthz".
func (p *pattern) plainly(raw, clean string) bool {
	return raw == clean || (p.subtree || p.slashed) && strings.TrimSuffix(raw, "/") == clean
}

// compare orders the more specific pattern first: by the leftmost segment in
// which one is literal and the other is not, then by length, then by method.
func (p *pattern) compare(q *pattern) int {
	return cmp.Or(
		slices.CompareFunc(q.segments, p.segments, func(a, b string) int { return cmp.Compare(min(len(a), 1), min(len(b), 1)) }),
		compareBool(p.subtree, q.subtree),
		compareBool(p.method == "", q.method == ""),
		compareBool(p.method == "GET", q.method == "GET"),
	)
}

func compareBool(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

type route struct {
	Route
	pattern pattern
}

// compileRoutes takes validated routes and sorts them for findRoute.
func compileRoutes(configs []Route) []route {
	routes := make([]route, len(configs))
	for i, config := range configs {
		routes[i].Route = config
		routes[i].pattern, _ = parsePattern(config.Match)
	}
	slices.SortStableFunc(routes, func(a, b route) int { return a.pattern.compare(&b.pattern) })
	return routes
}

func findRoute(routes []route, method, path string) *route {
	for i := range routes {
		if routes[i].pattern.matches(method, path) {
			return &routes[i]
		}
	}
	return nil
}
