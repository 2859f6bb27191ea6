package grains

import (
	"cmp"
	"io/fs"
	"slices"
	"strings"
)

// virtual holds the grains virtual and virtual_subtype. Each is empty if it is not known.
type virtual struct{ kind, subtype string }

func (v virtual) addTo(grains map[string]any) {
	addKnown(grains, "virtual", v.kind)
	addKnown(grains, "virtual_subtype", v.subtype)
}

// The kernel gives fixed numbers to the namespaces that it starts with.
const (
	hostPIDNamespace    = "pid:[4026531836]"
	hostCgroupNamespace = "cgroup:[4026531835]"
)

// detectVirtual names the innermost thing that a Linux system runs in: a container comes before its VM.
func detectVirtual(root fs.FS) virtual {
	return cmp.Or(container(root), xen(root), hypervisorInFirmware(root), hypervisorInKernel(root), hardware(root))
}

func container(root fs.FS) virtual {
	manager := containerManager(root)
	cgroups := readText(root, "proc/self/cgroup")
	switch {
	case exists(root, "proc/vz/version"):
		return virtual{kind: "openvzhn"}
	case exists(root, "proc/vz/veinfo"):
		return virtual{kind: "openvzve"}
	case manager == "systemd-nspawn":
		return virtual{kind: manager}
	case strings.Contains(cgroups, "/kubepods"), exists(root, "var/run/secrets/kubernetes.io"):
		return virtual{"container", "kubernetes"}
	case strings.HasPrefix(manager, "lxc"), strings.Contains(cgroups, ":/lxc/"):
		return virtual{"container", "LXC"}
	case manager == "podman", exists(root, "run/.containerenv"):
		return virtual{"container", "Podman"}
	case manager == "docker", exists(root, ".dockerenv"), strings.Contains(cgroups, ":/docker/"):
		return virtual{"container", "Docker"}
	case manager != "", inOwnNamespace(root):
		return virtual{kind: "container"}
	default:
		return virtual{}
	}
}

// containerManager returns the name that a manager gives to the first process in its container.
// Only root may read it there, so systemd copies it to a file.
func containerManager(root fs.FS) string {
	for variable := range strings.SplitSeq(readText(root, "proc/1/environ"), "\x00") {
		if manager, found := strings.CutPrefix(variable, "container="); found {
			return manager
		}
	}
	return cmp.Or(readText(root, "run/systemd/container"), readText(root, "run/host/container-manager"))
}

// inOwnNamespace recognizes containers that leave no mark, such as those of containerd.
func inOwnNamespace(root fs.FS) bool {
	pid, _ := fs.ReadLink(root, "proc/self/ns/pid")
	cgroup, _ := fs.ReadLink(root, "proc/self/ns/cgroup")
	return (pid != "" && pid != hostPIDNamespace) || (cgroup != "" && cgroup != hostCgroupNamespace)
}

// dmi returns one of the firmware's strings about the machine.
func dmi(root fs.FS, name string) string {
	return readText(root, "sys/class/dmi/id/"+name)
}

func xen(root fs.FS) virtual {
	isXen := readText(root, "sys/hypervisor/type") == "xen" ||
		exists(root, "proc/xen") ||
		dmi(root, "sys_vendor") == "Xen"
	switch {
	case !isXen:
		return virtual{}
	case strings.Contains(readText(root, "proc/xen/capabilities"), "control_d"):
		return virtual{"xen", "Xen Dom0"}
	case strings.HasSuffix(dmi(root, "product_version"), ".amazon"):
		return virtual{"xen", "Amazon EC2"}
	case dmi(root, "product_name") == "HVM domU":
		return virtual{"xen", "Xen HVM DomU"}
	default:
		return virtual{"xen", "Xen PV DomU"}
	}
}

// virtualProducts has parts of the firmware's vendor and product name, joined by a space. The first match counts.
// Where a vendor also sells hardware, the product is named too.
var virtualProducts = []struct {
	part    string
	virtual virtual
}{
	{"Google Compute Engine", virtual{kind: "gce"}},
	{"VirtualBox", virtual{kind: "VirtualBox"}},
	{"VMware", virtual{kind: "VMware"}},
	{"Microsoft Corporation Virtual Machine", virtual{kind: "VirtualPC"}},
	{"Parallels", virtual{kind: "Parallels"}},
	{"BHYVE", virtual{kind: "bhyve"}},
	{"RHEV Hypervisor", virtual{"kvm", "rhev"}},
	{"oVirt", virtual{"kvm", "ovirt"}},
	{"Nutanix AHV", virtual{"kvm", "Nutanix AHV"}},
	{"KVM", virtual{kind: "kvm"}},
	{"QEMU", virtual{kind: "kvm"}},
	{"Bochs", virtual{kind: "kvm"}},
	{"OpenStack", virtual{kind: "kvm"}},
	{"KubeVirt", virtual{kind: "kvm"}},
	{"Apple Virtualization", virtual{kind: "virtual"}},
}

func hypervisorInFirmware(root fs.FS) virtual {
	vendor := dmi(root, "sys_vendor")
	product := dmi(root, "product_name")
	if vendor == "Amazon EC2" && !strings.Contains(product, ".metal") {
		return virtual{"Nitro", "Amazon EC2 (" + product + ")"}
	}
	for _, known := range virtualProducts {
		if strings.Contains(vendor+" "+product, known.part) {
			return known.virtual
		}
	}
	return virtual{}
}

// hypervisorInKernel recognizes VMs that have no firmware, or whose firmware bears a hoster's name.
func hypervisorInKernel(root fs.FS) virtual {
	clocks := readText(root, "sys/devices/system/clocksource/clocksource0/available_clocksource")
	declared := readText(root, "proc/device-tree/hypervisor/compatible")
	board := readText(root, "proc/device-tree/compatible")
	switch {
	case strings.Contains(clocks, "kvm-clock"), strings.Contains(declared, "linux,kvm"):
		return virtual{kind: "kvm"}
	case strings.Contains(clocks, "hyperv"):
		return virtual{kind: "VirtualPC"}
	case declared != "", strings.Contains(board, "linux,dummy-virt"), slices.Contains(x86Flags(root), "hypervisor"):
		return virtual{kind: "virtual"}
	default:
		return virtual{}
	}
}

// hardware says physical, of a system on which no container or hypervisor was found, only if that proves it.
func hardware(root fs.FS) virtual {
	pid, _ := fs.ReadLink(root, "proc/self/ns/pid")
	if pid != hostPIDNamespace {
		return virtual{}
	}
	// An x86 processor would have had the hypervisor flag.
	if len(x86Flags(root)) > 0 {
		return virtual{kind: "physical"}
	}
	// An Arm processor has no such flag, but the kernel offers KVM only if it holds the hypervisor's level itself.
	// Nested virtualization is the exception, and there virtio devices give the VM away.
	arm := strings.Contains(readText(root, "proc/cpuinfo"), "CPU implementer")
	virtio, _ := fs.ReadDir(root, "sys/bus/virtio/devices")
	if arm && exists(root, "sys/class/misc/kvm") && len(virtio) == 0 {
		return virtual{kind: "physical"}
	}
	return virtual{}
}

// x86Flags returns the features of the first processor, or none if it is not an x86.
func x86Flags(root fs.FS) []string {
	for line := range readLines(root, "proc/cpuinfo") {
		name, flags, _ := strings.Cut(line, ":")
		if strings.TrimSpace(name) == "flags" {
			return strings.Fields(flags)
		}
	}
	return nil
}
