package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway-go/spillway/adaptive"
)

// direct calls a handler with no network between, so that time can be virtual.
type direct struct{ http.Handler }

func (d direct) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	d.ServeHTTP(w, r)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return w.Result(), nil
}

// day returns the tallies of a sale and of an outage, and the warehouse's calls in the outage.
func day(t *testing.T, protected bool) (calm, sale, outage tally, calls int64) {
	var stock warehouse
	s := newShop(&http.Client{Transport: direct{&stock}}, "http://warehouse.test")
	var handler http.Handler = s.routes()
	if protected {
		var rt *adaptive.Runtime
		var err error
		if handler, rt, err = protect(s); err != nil {
			t.Fatal(err)
		}
		defer rt.Close()
	}
	customers := func(seconds, perSecond int) tally {
		return visit(&http.Client{Transport: direct{handler}}, "http://shop.test", phase{length: time.Duration(seconds) * time.Second, perSecond: perSecond})
	}
	calm = customers(2, 100)
	customers(2, 1000)
	sale = customers(3, 1000)
	stock.down.Store(true)
	before := stock.calls.Load()
	outage = customers(3, 100)
	return calm, sale, outage, stock.calls.Load() - before
}

func TestProtectedShop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calm, sale, outage, calls := day(t, true)
		if calm.pages.served != calm.pages.asked || calm.recommending != calm.pages.asked {
			t.Errorf("calm: %+v, want every page, with recommendations", calm)
		}
		if sale.checkouts.served < sale.checkouts.asked*99/100 {
			t.Errorf("sale: %v checkouts, want 99%%", sale.checkouts)
		}
		if sale.pages.served == 0 || sale.pages.served > sale.pages.asked/2 || sale.recommending > sale.pages.served/4 {
			t.Errorf("sale: %+v, want browsing partly shed and recommendations off", sale)
		}
		if outage.stale < outage.pages.asked*9/10 || outage.stale != outage.pages.served || calls >= int64(outage.pages.asked) {
			t.Errorf("outage: %+v and %d calls, want pages with stale stock and the warehouse spared", outage, calls)
		}
	})
}

func TestUnprotectedShopFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, sale, outage, _ := day(t, false)
		if sale.checkouts.served > sale.checkouts.asked*3/4 || outage.pages.served > 0 {
			t.Errorf("sale %+v, outage %+v: the day is too easy to show anything", sale, outage)
		}
	})
}

func TestRunPrintsEachPhase(t *testing.T) {
	var out strings.Builder
	if err := run(&out, []phase{{name: "brief", length: 100 * time.Millisecond, perSecond: 100}}); err != nil {
		t.Fatal(err)
	}
	if !regexp.MustCompile(`\nbrief +\d/1 +\d/9 `).MatchString(out.String()) {
		t.Errorf("printed:\n%s", &out)
	}
}

func TestProtectionIsShortAndHasNoNumber(t *testing.T) {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "protect.go", nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	if lines := files.Position(file.End()).Line - files.Position(file.Decls[0].End()).Line; lines > 25 {
		t.Errorf("%d lines follow the imports, want at most 25", lines)
	}
	for node := range ast.Preorder(file) {
		if literal, ok := node.(*ast.BasicLit); ok && literal.Kind != token.STRING {
			t.Errorf("the protection names the number %s", literal.Value)
		}
	}
}
