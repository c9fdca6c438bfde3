package network_test

import (
	"fmt"
	"net/netip"

	"github.com/spillway-go/spillway/adaptive/internal/network"
)

// A dual-stack listener reports an IPv4 peer in IPv6 form.
func ExampleContains() {
	trusted := []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}
	peer := netip.MustParseAddr("::ffff:10.1.2.3")
	fmt.Println(network.Contains(trusted, network.Plain(peer)))
	// Output: true
}
