package httpguard

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// client returns the address of whoever sent r. Where that cannot be told, it
// returns the nearest proxy's, and false.
func (c *Config) client(r *http.Request) (address netip.Addr, known bool) {
	if c.Address != nil {
		if address = c.Address(r); address.IsValid() {
			return plain(address), true
		}
		return parseAddress(r.RemoteAddr), false
	}
	address = parseAddress(r.RemoteAddr)
	if !contains(c.TrustedProxies, address) {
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
			if address = hop; !contains(c.TrustedProxies, hop) {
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
	return plain(address)
}

// plain drops what would keep an address from matching a prefix.
func plain(address netip.Addr) netip.Addr { return address.Unmap().WithZone("") }

func contains(prefixes []netip.Prefix, address netip.Addr) bool {
	return slices.ContainsFunc(prefixes, func(p netip.Prefix) bool {
		if p.Addr().Is4In6() && address.Is4() {
			return p.Contains(netip.AddrFrom16(address.As16()))
		}
		return p.Contains(address)
	})
}
