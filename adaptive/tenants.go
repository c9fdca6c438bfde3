package adaptive

import (
	"context"
	"hash/maphash"
	"math"
	"sync/atomic"

	"github.com/spillway-go/spillway/adaptive/internal/control"
)

const tenantCells = 1024

// tenants estimates each tenant's demand in fixed memory. A tenant has a cell
// in each of two rows, and is taken for heavy only if both say so.
type tenants struct {
	seed maphash.Seed
	rows [2]struct {
		calls   [tenantCells]atomic.Uint32
		surplus [tenantCells]atomic.Uint32 // share of a cell's calls that rank as heavy, of 1<<32
		counted [tenantCells]uint32        // the loop's own
		demand  [tenantCells]float64       // the loop's own
	}
	served float64
}

// isHeavy counts the call for its tenant, and reports whether it is part of a
// heavy tenant's surplus.
func (g *Guard) isHeavy(ctx context.Context, p *plan, req *Request) bool {
	t, spec := g.tenants.Load(), p.tenant
	if spec == nil {
		if t == nil && req.Tenant == "" {
			return false
		}
		spec = keySpec{{kind: kindTenant}}
	}
	if t == nil {
		g.tenants.CompareAndSwap(nil, &tenants{seed: maphash.MakeSeed()})
		t = g.tenants.Load()
	}
	var buf [keyBytes]byte
	key, _ := spec.encode(ctx, buf[:0], req)
	hash := maphash.Bytes(t.seed, key)
	surplus, turn := uint32(math.MaxUint32), uint32(0)
	for i := range t.rows {
		cell := hash >> (32 * i) % tenantCells
		turn = t.rows[i].calls[cell].Add(1)
		surplus = min(surplus, t.rows[i].surplus[cell].Load())
	}
	// Multiples of the golden ratio pick the share evenly, where chance would clump it.
	return turn*0x9E3779B9 < surplus
}

// step takes the calls admitted in the given seconds, and works out afresh who
// asks for more than a fair share.
func (t *tenants) step(admitted, seconds float64) {
	keep := math.Exp(-seconds / 0.5)
	t.served = t.served*keep + admitted
	for i := range t.rows {
		row := &t.rows[i]
		for cell := range row.demand {
			if row.demand[cell] *= keep; row.demand[cell] < 0.01 {
				row.demand[cell] = 0
			}
			calls := row.calls[cell].Load()
			row.demand[cell] += float64(calls - row.counted[cell])
			row.counted[cell] = calls
		}
		fair := control.FairShare(row.demand[:], t.served)
		for cell, demand := range &row.demand {
			var surplus uint32
			// A fifth of its fair share keeps a heavy tenant alive beside a heavier
			// one, and leaves the upper class well within capacity.
			if demand > fair+math.Sqrt(fair) {
				surplus = uint32((1 - fair/5/demand) * math.MaxUint32)
			}
			if row.surplus[cell].Load() != surplus {
				row.surplus[cell].Store(surplus)
			}
		}
	}
}
