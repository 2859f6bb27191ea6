package grains

import (
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// These take the most reading and do not change under a running process, so they are found once.
var (
	cachedDpkgArch = sync.OnceValue(func() string { return dpkgArch(os.DirFS("/")) })
	cachedVirtual  = sync.OnceValue(func() virtual { return detectVirtual(os.DirFS("/")) })
)

func detectSystem(grains map[string]any, cpuArch string) {
	system := readDistribution(os.DirFS("/"))
	system.addTo(grains)
	osArch := cpuArch
	if system.family == "Debian" {
		osArch = cachedDpkgArch()
	}
	addKnown(grains, "osarch", osArch)
	cachedVirtual().addTo(grains)
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) == nil {
		//nolint:unconvert // The field is narrower on 32-bit systems.
		grains["mem_total"] = uint64(info.Totalram) * uint64(info.Unit) >> 20
	}
}
