package grains

import (
	"cmp"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/brine/brine/bus"
)

// detect returns what can be found out, under Salt's names. What cannot is left out.
func detect() map[string]any {
	grains := map[string]any{"brineversion": bus.Release(), "num_cpus": runtime.NumCPU()}
	var system unix.Utsname
	if unix.Uname(&system) == nil {
		node := unix.ByteSliceToString(system.Nodename[:])
		grains["nodename"] = node
		grains["localhost"] = node
		grains["host"], _, _ = strings.Cut(node, ".")
		grains["fqdn"] = fqdn(os.DirFS("/"), node)
		grains["kernel"] = unix.ByteSliceToString(system.Sysname[:])
		grains["kernelrelease"] = unix.ByteSliceToString(system.Release[:])
		grains["kernelversion"] = unix.ByteSliceToString(system.Version[:])
		grains["cpuarch"] = unix.ByteSliceToString(system.Machine[:])
	}
	grains["ipv4"], grains["ipv6"] = addresses()
	detectSystem(grains, unix.ByteSliceToString(system.Machine[:]))
	return grains
}

// addKnown adds a grain unless its value is empty.
func addKnown(grains map[string]any, name, value string) {
	if value != "" {
		grains[name] = value
	}
}

func addresses() (ipv4, ipv6 []any) {
	all, _ := net.InterfaceAddrs()
	slices.SortFunc(all, func(a, b net.Addr) int { return cmp.Compare(a.String(), b.String()) })
	ipv4, ipv6 = []any{}, []any{}
	for _, address := range all {
		if network, ok := address.(*net.IPNet); ok && network.IP.To4() != nil {
			ipv4 = append(ipv4, network.IP.String())
		} else if ok {
			ipv6 = append(ipv6, network.IP.String())
		}
	}
	return ipv4, ipv6
}
