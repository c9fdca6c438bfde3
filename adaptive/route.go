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

// plainly reports whether a path that matches once cleaned does so as it was
// sent. A router may send "/a/../healthz" or "/healthz/" to another handler,
// which must not share the exemption of "/healthz".
func (p *pattern) plainly(raw, clean string) bool {
	return raw == clean || (p.subtree || p.slashed) && strings.TrimSuffix(raw, "/") == clean
}

// rank orders patterns with the same segments, the more specific first: an exact
// path before a subtree, and then by how few methods match.
func (p *pattern) rank() (rank int) {
	switch p.method {
	case "":
		rank = 2
	case "GET": // which stands for HEAD too
		rank = 1
	}
	if p.subtree {
		rank += 3
	}
	return rank
}

type route struct {
	Route
	pattern pattern
}

// routeTree holds routes by the segments of their paths, so that finding one
// costs the same however many there are. A nil tree has none.
type routeTree struct {
	literal  map[string]*routeTree
	wildcard *routeTree
	routes   []route // that end here, by rank
}

// compileRoutes takes validated routes.
func compileRoutes(configs []Route) *routeTree {
	if len(configs) == 0 {
		return nil
	}
	root := new(routeTree)
	for _, config := range configs {
		p, _ := parsePattern(config.Match)
		t := root
		for _, segment := range p.segments {
			t = t.grow(segment)
		}
		i, _ := slices.BinarySearchFunc(t.routes, p.rank(), func(r route, rank int) int { return r.pattern.rank() - rank })
		t.routes = slices.Insert(t.routes, i, route{config, p})
	}
	return root
}

func (t *routeTree) grow(segment string) *routeTree {
	if segment == "" {
		t.wildcard = cmp.Or(t.wildcard, new(routeTree))
		return t.wildcard
	}
	if t.literal == nil {
		t.literal = map[string]*routeTree{}
	}
	t.literal[segment] = cmp.Or(t.literal[segment], new(routeTree))
	return t.literal[segment]
}

// find returns the most specific route for a path from cleanPath, or nil: that
// with the leftmost literal segment, then the longest, then the first by rank.
func (t *routeTree) find(method, path string) *route {
	if path == "" {
		return nil
	}
	return t.findBelow(method, strings.TrimPrefix(path, "/"))
}

func (t *routeTree) findBelow(method, rest string) *route {
	if t == nil {
		return nil
	}
	if segment, below, _ := strings.Cut(rest, "/"); segment != "" {
		if r := t.literal[segment].findBelow(method, below); r != nil {
			return r
		}
		if r := t.wildcard.findBelow(method, below); r != nil {
			return r
		}
	}
	for i := range t.routes {
		p := &t.routes[i].pattern
		if (p.subtree || rest == "") && (p.method == "" || p.method == method || p.method == "GET" && method == "HEAD") {
			return &t.routes[i]
		}
	}
	return nil
}
