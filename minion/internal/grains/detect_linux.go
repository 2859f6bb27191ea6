package grains

import "golang.org/x/sys/unix"

func detectSystem(grains map[string]any) {
	describeRelease(grains, firstFile("/etc/os-release", "/usr/lib/os-release"))
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) == nil {
		grains["mem_total"] = uint64(info.Totalram) * uint64(info.Unit) >> 20 //nolint:unconvert // It is narrower on 32-bit systems.
	}
}
