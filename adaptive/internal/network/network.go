// Package network matches peers against trusted networks, so that the HTTP and
// gRPC adapters agree on whom they believe.
package network

import (
	"net/netip"
	"slices"
)

// Plain drops what would keep an address from matching a prefix.
func Plain(address netip.Addr) netip.Addr { return address.Unmap().WithZone("") }

// Contains reports whether a [Plain] address lies in one of the prefixes. Those
// may be written as IPv4 in IPv6.
func Contains(prefixes []netip.Prefix, address netip.Addr) bool {
	return slices.ContainsFunc(prefixes, func(p netip.Prefix) bool {
		if p.Addr().Is4In6() && address.Is4() {
			return p.Contains(netip.AddrFrom16(address.As16()))
		}
		return p.Contains(address)
	})
}
