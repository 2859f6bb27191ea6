package target

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
)

// network matches the ipv4 and ipv6 grains.
type network struct{ prefix netip.Prefix }

func (p *parser) parseNetwork(expr string) (matcher, error) {
	prefix, ok := parsePrefix(expr)
	switch {
	case !ok:
		return nil, fmt.Errorf("%q is neither an address nor a network; write it like 10.0.1.5 or 10.0.1.0/24", expr)
	case prefix != prefix.Masked():
		return nil, fmt.Errorf("%s has host bits set; write %s for the network or %s for the host",
			expr, prefix.Masked(), prefix.Addr())
	}
	n := network{prefix}
	p.use([]string{n.grain()}, "")
	return n, nil
}

func (n network) grain() string {
	if n.prefix.Addr().Is4() {
		return "ipv4"
	}
	return "ipv6"
}

func parsePrefix(expr string) (netip.Prefix, bool) {
	host, suffix, hasSuffix := strings.Cut(expr, "/")
	addr, err := netip.ParseAddr(host)
	if err != nil {
		return netip.Prefix{}, false
	}
	if !hasSuffix {
		return netip.PrefixFrom(addr, addr.BitLen()), true
	}
	if mask, err := netip.ParseAddr(suffix); err == nil {
		ones, bits := net.IPMask(mask.AsSlice()).Size()
		return netip.PrefixFrom(addr, ones), bits == addr.BitLen()
	}
	prefix, err := netip.ParsePrefix(expr)
	return prefix, err == nil
}

func (n network) match(_ string, grains map[string]any) (Verdict, error) {
	if grains == nil {
		return Unknown, nil
	}
	name := n.grain()
	addresses, isList := grains[name].([]any)
	if !isList {
		addresses = []any{grains[name]}
	}
	for _, value := range addresses {
		text, _ := value.(string)
		if addr, err := netip.ParseAddr(text); err == nil && n.prefix.Contains(addr.WithZone("")) {
			return Yes, nil
		}
	}
	return No, nil
}
