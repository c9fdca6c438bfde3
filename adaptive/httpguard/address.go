package httpguard

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/spillway-go/spillway/adaptive/internal/network"
)

// client returns the address of whoever sent r. Where that cannot be told, it
// returns the nearest proxy's, and false.
func (c *Config) client(r *http.Request) (address netip.Addr, known bool) {
	if c.Address != nil {
		if address = c.Address(r); address.IsValid() {
			return network.Plain(address), true
		}
		return parseAddress(r.RemoteAddr), false
	}
	address = parseAddress(r.RemoteAddr)
	if !network.Contains(c.TrustedProxies, address) {
		return address, true
	}
	// Each proxy appends its peer, so all that is left of a stranger is hearsay.
	for _, line := range slices.Backward(r.Header["X-Forwarded-For"]) {
		for line != "" {
			comma := strings.LastIndexByte(line, ',')
			entry := strings.TrimSpace(line[comma+1:])
			if line = line[:max(comma, 0)]; entry == "" {
				continue
			}
			hop := parseAddress(entry)
			if !hop.IsValid() {
				return address, false
			}
			if address = hop; !network.Contains(c.TrustedProxies, hop) {
				return address, true
			}
		}
	}
	return address, true
}

// parseAddress reads an address with or without a port, or returns the zero Addr.
func parseAddress(text string) netip.Addr {
	if rest, bracketed := strings.CutPrefix(text, "["); bracketed {
		text, _, _ = strings.Cut(rest, "]")
	} else if host, port, _ := strings.Cut(text, ":"); !strings.Contains(port, ":") {
		text = host
	}
	address, _ := netip.ParseAddr(text)
	return network.Plain(address)
}
