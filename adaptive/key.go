package adaptive

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"net/textproto"
	"strconv"
	"strings"
	"unsafe"
)

// keyPart is one source of a key's value. The kinds are the letters that stand
// for them in encoded keys, which stores keep: they must not change.
type keyPart struct {
	kind   byte
	header string
	fn     func(context.Context, Request) string
}

const (
	kindUser    = 'u'
	kindTenant  = 't'
	kindRoute   = 'r'
	kindAddress = 'a'
	kindHeader  = 'h'
	kindFunc    = 'f'

	maxKeyParts = 4
	// Longer values are replaced by their SHA-256.
	maxValueBytes = 56
	keyBytes      = (maxKeyParts + 1) * (maxValueBytes + 4)
)

type keySpec []keyPart

func parseKey(text string) (keySpec, error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	var spec keySpec
	for part := range strings.SplitSeq(text, "+") {
		word, header, named := strings.Cut(part, ":")
		header = strings.TrimSpace(header)
		var kind byte
		switch strings.ToLower(strings.TrimSpace(word)) {
		case "user":
			kind = kindUser
		case "tenant":
			kind = kindTenant
		case "route":
			kind = kindRoute
		case "address":
			kind = kindAddress
		case "header":
			kind = kindHeader
		}
		if kind == 0 || named != (kind == kindHeader) || named && (header == "" || strings.ContainsFunc(header, notInHeaderName)) {
			return nil, fmt.Errorf(`%.80q must be user, address, route, tenant or header:NAME, or several joined by "+"`, part)
		}
		if spec = append(spec, keyPart{kind: kind, header: textproto.CanonicalMIMEHeaderKey(header)}); len(spec) > maxKeyParts {
			return nil, fmt.Errorf("must have at most %d parts", maxKeyParts)
		}
	}
	return spec, nil
}

func notInHeaderName(r rune) bool {
	return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r)
}

func (q Quota) parseKey() (keySpec, error) {
	spec, err := parseKey(q.Key)
	if q.KeyFunc != nil {
		spec = append(keySpec{{kind: kindFunc, fn: q.KeyFunc}}, spec...)
	}
	return spec, err
}

// value returns "" for an address, which encode spells without allocating.
func (p *keyPart) value(ctx context.Context, req *Request) string {
	switch {
	case p.kind == kindUser:
		return req.User
	case p.kind == kindTenant:
		return req.Tenant
	case p.kind == kindRoute:
		return req.Route
	case p.kind == kindFunc:
		return p.fn(ctx, *req)
	case p.kind == kindHeader && req.Header != nil:
		return req.Header.Get(p.header)
	}
	return ""
}

// encode appends the request's key to buf, and also returns the length of its
// first part. Each part is tagged and delimited, so no value can pose as another.
func (s keySpec) encode(ctx context.Context, buf []byte, req *Request) (key []byte, first int) {
	for i := range s {
		if value := s[i].value(ctx, req); value != "" || s[i].kind == kindRoute {
			buf = appendValue(buf, s[i].kind, value)
		} else {
			buf = appendAddress(buf, req.Address)
		}
		if i == 0 {
			first = len(buf)
		}
	}
	return buf, first
}

// encodeText encodes a value that was written in the configuration.
func (p *keyPart) encodeText(value string) (string, error) {
	if value == "" {
		return "", errors.New("the key's value must not be empty")
	}
	if p.kind != kindAddress {
		return string(appendValue(nil, p.kind, value)), nil
	}
	address, err := netip.ParseAddr(strings.TrimSpace(value))
	if err != nil {
		return "", fmt.Errorf("%.80q must be one IP address", value)
	}
	return string(appendAddress(nil, address)), nil
}

func appendValue(buf []byte, kind byte, value string) []byte {
	buf = append(buf, kind)
	if len(value) > maxValueBytes {
		sum := sha256.Sum256(unsafe.Slice(unsafe.StringData(value), len(value)))
		return append(append(buf, '#'), sum[:]...)
	}
	buf = strconv.AppendInt(buf, int64(len(value)), 10)
	return append(append(buf, ':'), value...)
}

func appendAddress(buf []byte, address netip.Addr) []byte {
	buf = append(buf, kindAddress)
	// One IPv6 customer holds a whole /64.
	if address = address.Unmap(); address.Is6() {
		network, _ := address.Prefix(64)
		address = network.Addr()
	}
	return append(address.AppendTo(buf), ';')
}

// borrow views buf as a string, for callees that keep no reference to it.
func borrow(buf []byte) string { return unsafe.String(unsafe.SliceData(buf), len(buf)) }
