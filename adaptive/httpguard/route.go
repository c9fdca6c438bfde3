package httpguard

import (
	"net/http"
	"net/url"
	"path"
	"strings"
)

// route returns the pattern of r, and the path that the policy's patterns are
// to be matched against.
func (h *handler) route(r *http.Request) (pattern, path string) {
	if h.config.Route != nil {
		return h.config.Route(r), routedPath(r.URL, "")
	}
	pattern = r.Pattern
	// For CONNECT a mux may give the raw path in place of a pattern.
	if mux, ok := h.next.(*http.ServeMux); ok && r.Method != http.MethodConnect {
		_, pattern = mux.Handler(r)
	}
	return pattern, routedPath(r.URL, pattern)
}

// ambiguous reports whether routers may disagree on the segments of u's path.
// A ServeMux splits and cleans it before unescaping, and others after.
func ambiguous(u *url.URL) bool {
	return u.RawPath != "" && (strings.Count(u.RawPath, "/") != strings.Count(u.Path, "/") || strings.Contains(u.Path, "/."))
}

// routedPath keeps escaped slashes and dots from leading out of the segments that
// a ServeMux has matched to pattern. What lies below those is unescaped, as
// another router might do.
func routedPath(u *url.URL, pattern string) string {
	if !ambiguous(u) {
		return u.Path
	}
	matched := strings.Count(pattern, "/")
	if strings.HasSuffix(pattern, "/") || strings.HasSuffix(pattern, "...}") {
		matched--
	}
	segments := strings.SplitN(strings.TrimPrefix(u.EscapedPath(), "/"), "/", matched+1)
	for i, segment := range segments {
		switch text, _ := url.PathUnescape(segment); { // an EscapedPath is valid
		case i == matched:
			segments[i] = path.Clean("/" + text)[1:]
		case text != "." && text != ".." && !strings.Contains(text, "/"):
			segments[i] = text
		}
	}
	// A guard matches a path with a doubled slash as usual, but never exempts it.
	return "//" + strings.Join(segments, "/")
}
