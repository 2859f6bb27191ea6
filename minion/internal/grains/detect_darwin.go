package grains

import "golang.org/x/sys/unix"

func detectSystem(grains map[string]any) {
	version, _ := unix.Sysctl("kern.osproductversion")
	describeRelease(grains, "NAME=MacOS\nVERSION_ID="+version)
	if memory, err := unix.SysctlUint64("hw.memsize"); err == nil {
		grains["mem_total"] = memory >> 20
	}
}
