package admin

import (
	"crypto/sha256"
	_ "embed" // the page is part of the program
	"encoding/base64"
	"strings"
)

var (
	//go:embed page/page.html
	pageHTML string
	//go:embed page/page.css
	pageCSS string
	//go:embed page/view.js
	viewJS string
	//go:embed page/chart.js
	chartJS string
	//go:embed page/live.js
	liveJS string
)

// page is one document with its style and script inside, and the content
// security policy that allows those two and nothing else.
type page struct {
	html   []byte
	policy string
}

func newPage() page {
	// A browser hashes text with its line ends made LF, and a checkout may have CRLF.
	style := strings.ReplaceAll(pageCSS, "\r", "")
	script := strings.ReplaceAll(viewJS+chartJS+liveJS, "\r", "")
	inline := strings.NewReplacer("<style></style>", "<style>"+style+"</style>", "<script></script>", "<script>"+script+"</script>")
	return page{
		html: []byte(inline.Replace(pageHTML)),
		policy: "default-src 'none'; script-src " + hashSource(script) + "; style-src " + hashSource(style) +
			"; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'" +
			"; require-trusted-types-for 'script'",
	}
}

func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
