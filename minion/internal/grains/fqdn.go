package grains

import (
	"io/fs"
	"net/netip"
	"strings"
)

// fqdn returns what `hostname -f` finds without DNS: the first name on the first line of /etc/hosts that has
// the host name. With no such line it is the host name itself, as in Salt when nothing resolves the name.
func fqdn(root fs.FS, hostname string) string {
	for line := range readLines(root, "etc/hosts") {
		entry, _, _ := strings.Cut(line, "#")
		fields := strings.Fields(entry)
		if len(fields) < 2 {
			continue
		}
		if _, err := netip.ParseAddr(fields[0]); err != nil {
			continue
		}
		names := fields[1:]
		for _, name := range names {
			if strings.EqualFold(name, hostname) {
				return names[0]
			}
		}
	}
	return hostname
}
