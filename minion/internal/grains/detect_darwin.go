package grains

import (
	"strings"

	"golang.org/x/sys/unix"
)

func detectSystem(grains map[string]any, cpuArch string) {
	version, _ := unix.Sysctl("kern.osproductversion")
	system := distribution{os: "MacOS", family: "MacOS", fullName: "macOS " + version, release: version}
	system.addTo(grains)
	addKnown(grains, "osarch", cpuArch)
	macVirtual().addTo(grains)
	if memory, err := unix.SysctlUint64("hw.memsize"); err == nil {
		grains["mem_total"] = memory >> 20
	}
}

func macVirtual() virtual {
	model, _ := unix.Sysctl("hw.model")
	for _, maker := range []string{"VMware", "Parallels", "VirtualBox"} {
		if strings.Contains(model, maker) {
			return virtual{kind: maker}
		}
	}
	guest, err := unix.SysctlUint32("kern.hv_vmm_present")
	switch {
	case err != nil:
		return virtual{}
	case guest == 0:
		return virtual{kind: "physical"}
	default:
		return virtual{kind: "virtual"}
	}
}
