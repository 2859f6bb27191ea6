package packages

import (
	"slices"
	"time"
)

// corePackages are those that go on running in their old version until the machine reboots.
var corePackages = []string{
	// Debian.
	"linux-image-*", "proxmox-kernel-[0-9]*", "pve-kernel-[0-9]*", "raspberrypi-kernel", "libc6", "*-microcode",
	// Red Hat.
	"kernel", "kernel-core", "kernel-*-core", "kernel-rt", "kernel-uek", "kernel-lt", "kernel-ml",
	"glibc", "microcode_ctl",
	// SUSE.
	"kernel-default", "kernel-default-base", "kernel-azure", "kernel-64kb", "ucode-*", "dbus-1",
	// All.
	"systemd", "dbus", "dbus-broker", "dbus-daemon", "linux-firmware",
}

// NeedsReboot reports whether a package that only a reboot puts to use was installed after a time.
func (l List) NeedsReboot(booted time.Time) bool {
	return slices.ContainsFunc(l, func(p Package) bool {
		return p.Since.After(booted) && !p.Foreign && matchesAny(corePackages, p.Name)
	})
}
