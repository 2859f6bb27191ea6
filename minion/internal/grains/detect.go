package grains

import (
	"cmp"
	"net"
	"os"
	"runtime"
	"slices"
	"strconv"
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
		grains["nodename"], grains["localhost"] = node, node
		grains["host"], _, _ = strings.Cut(node, ".")
		grains["kernel"] = unix.ByteSliceToString(system.Sysname[:])
		grains["kernelrelease"] = unix.ByteSliceToString(system.Release[:])
		grains["kernelversion"] = unix.ByteSliceToString(system.Version[:])
		grains["cpuarch"] = unix.ByteSliceToString(system.Machine[:])
	}
	grains["ipv4"], grains["ipv6"] = addresses()
	detectSystem(grains)
	return grains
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

// distributions maps an ID of os-release(5) to Salt's os and os_family.
var distributions = map[string]struct{ os, family string }{
	"debian": {"Debian", "Debian"}, "ubuntu": {"Ubuntu", "Debian"}, "raspbian": {"Raspbian", "Debian"},
	"rhel": {"RedHat", "RedHat"}, "centos": {"CentOS", "RedHat"}, "fedora": {"Fedora", "RedHat"},
	"rocky": {"Rocky", "RedHat"}, "almalinux": {"AlmaLinux", "RedHat"}, "amzn": {"Amazon", "RedHat"}, "ol": {"OEL", "RedHat"},
	"sles": {"SUSE", "Suse"}, "suse": {"SUSE", "Suse"}, "opensuse-leap": {"SUSE", "Suse"}, "opensuse-tumbleweed": {"SUSE", "Suse"},
	"arch": {"Arch", "Arch"}, "alpine": {"Alpine", "Alpine"}, "gentoo": {"Gentoo", "Gentoo"},
}

// describeRelease adds the grains that the text of an os-release file gives.
func describeRelease(grains map[string]any, text string) {
	release := map[string]string{}
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		release[key] = strings.Trim(value, `"'`)
	}
	name := cmp.Or(distributions[release["ID"]].os, release["NAME"], "Linux")
	var family string
	for id := range strings.FieldsSeq(release["ID"] + " " + release["ID_LIKE"]) {
		family = cmp.Or(family, distributions[id].family)
	}
	grains["os"], grains["os_family"], grains["osfullname"] = name, cmp.Or(family, name), cmp.Or(release["NAME"], name)
	grains["osrelease"], grains["oscodename"] = release["VERSION_ID"], cmp.Or(release["VERSION_CODENAME"], release["PRETTY_NAME"])
	major, _, _ := strings.Cut(release["VERSION_ID"], ".")
	if n, err := strconv.Atoi(major); err == nil {
		grains["osmajorrelease"] = n
	}
}

func firstFile(paths ...string) string {
	for _, path := range paths {
		if data, err := os.ReadFile(path); err == nil {
			return string(data)
		}
	}
	return ""
}
