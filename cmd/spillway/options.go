package main

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"
)

const proxyUsage = `Usage: spillway proxy --upstream URL [flags]

Passes HTTP requests on to one service, and refuses those that it cannot take:
503 in an overload and 429 over a quota, both with Retry-After. It needs no rules.

Example:
  spillway proxy --listen :8080 --upstream http://127.0.0.1:9000 \
      --rules rules.yaml --admin 127.0.0.1:8081

Flags:
`

const defaultGuard = "proxy"

// etcdSource begins a --rules value that names a key in etcd.
const etcdSource = "etcd:"

// options are the proxy's flags.
type options struct {
	listen, admin, adminToken        string
	upstream                         *url.URL
	rules, guard                     string
	dryRun                           bool
	redis, etcd                      string
	trustedProxies, trustedCallers   networks
	upstreamTimeout, shutdownTimeout time.Duration
	clientTimeout                    time.Duration
}

func parseOptions(args []string, stdout io.Writer) (*options, error) {
	var (
		o        options
		upstream string
		flags    = flag.NewFlagSet("proxy", flag.ContinueOnError)
	)
	flags.StringVar(&o.listen, "listen", "127.0.0.1:8080", "the `ADDRESS` to serve on; :8080 for every interface")
	flags.StringVar(&upstream, "upstream", "", "the `URL` of the service to protect; required")
	flags.StringVar(&o.rules, "rules", "", "a rule `FILE`, or etcd:KEY; changes apply without a restart")
	flags.StringVar(&o.guard, "guard", defaultGuard, "the guard's `NAME` in rules, metrics and stores")
	flags.BoolVar(&o.dryRun, "dry-run", false, "count what would be refused and refuse nothing, whatever the rules say")
	flags.StringVar(&o.admin, "admin", "", "an `ADDRESS` for the status page, /metrics and /healthz; off unless given")
	flags.StringVar(&o.adminToken, "admin-token", "", "a `TOKEN` that unlocks the page's overrides; or set SPILLWAY_ADMIN_TOKEN")
	flags.StringVar(&o.redis, "redis", "", "the `URL` for \"store: redis\", as redis://:PASSWORD@HOST:6379; or set SPILLWAY_REDIS")
	flags.StringVar(&o.etcd, "etcd", "", "the `URLS` for \"store: etcd\" and etcd:KEY, joined by commas; or set SPILLWAY_ETCD")
	flags.Var(&o.trustedProxies, "trusted-proxies", "`NETWORKS` whose X-Forwarded-* headers are believed, as 10.0.0.0/8,::1; nobody unless given")
	flags.Var(&o.trustedCallers, "trusted-callers", "`NETWORKS` whose Spillway-Priority header is believed; nobody unless given")
	flags.DurationVar(&o.upstreamTimeout, "upstream-timeout", time.Minute, "the `DURATION` after which a response that has not begun is 504")
	flags.DurationVar(&o.clientTimeout, "client-timeout", time.Minute, "the `DURATION` that a client may stall in sending or receiving a body")
	flags.DurationVar(&o.shutdownTimeout, "shutdown-timeout", 25*time.Second, "the `DURATION` that requests get to finish after SIGTERM or SIGINT")
	if err := parseFlags(flags, args, proxyUsage, stdout); err != nil {
		return nil, err
	}
	// These are not the flags' defaults, which the help would print.
	o.adminToken = strings.TrimSpace(cmp.Or(o.adminToken, os.Getenv("SPILLWAY_ADMIN_TOKEN")))
	o.redis = cmp.Or(o.redis, os.Getenv("SPILLWAY_REDIS"))
	o.etcd = cmp.Or(o.etcd, os.Getenv("SPILLWAY_ETCD"))

	u, ok := parseAddress(upstream, "http")
	switch {
	case flags.NArg() > 0:
		return nil, usagef("proxy takes only flags, and argument %d is not one", len(args)-flags.NArg()+1)
	case !ok || u.Scheme != "http" && u.Scheme != "https" || u.User != nil || u.RawQuery != "":
		return nil, usagef("--upstream: want a URL such as http://127.0.0.1:9000, without a password or a query")
	case o.listen == "" || o.guard == "":
		return nil, usagef("--listen and --guard must not be empty")
	case o.upstreamTimeout <= 0 || o.clientTimeout <= 0 || o.shutdownTimeout <= 0:
		return nil, usagef("--upstream-timeout, --client-timeout and --shutdown-timeout must be positive")
	case strings.HasPrefix(o.rules, etcdSource) && (o.etcd == "" || o.rules == etcdSource):
		return nil, usagef("--rules etcd:KEY needs a key, and --etcd")
	}
	o.upstream = u
	return &o, nil
}

// networks is a flag that takes networks and addresses, joined by commas or repeated.
type networks []netip.Prefix

func (n *networks) String() string { return "" }

func (n *networks) Set(list string) error {
	for text := range strings.SplitSeq(list, ",") {
		text = strings.TrimSpace(text)
		network, err := netip.ParsePrefix(text)
		if address, notOne := netip.ParseAddr(text); notOne == nil {
			network, err = address.Prefix(address.BitLen())
		}
		if err != nil || network.Addr().Is4In6() {
			return fmt.Errorf("%q is no network such as 10.0.0.0/8, nor an address", text)
		}
		*n = append(*n, network)
	}
	return nil
}

// has takes the RemoteAddr of a request.
func (n networks) has(peer string) bool {
	if len(n) == 0 {
		return false
	}
	parsed, _ := netip.ParseAddrPort(peer) // the zero Addr is in no network
	address := parsed.Addr().Unmap().WithZone("")
	return slices.ContainsFunc(n, func(p netip.Prefix) bool { return p.Contains(address) })
}
