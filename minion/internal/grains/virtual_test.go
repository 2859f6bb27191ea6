package grains

import (
	"maps"
	"testing"
)

func TestVirtualHasSaltsValues(t *testing.T) {
	const (
		vendor  = "sys/class/dmi/id/sys_vendor"
		product = "sys/class/dmi/id/product_name"
		clocks  = "sys/devices/system/clocksource/clocksource0/available_clocksource"
		cpu     = "proc/cpuinfo"
		guest   = "processor\t: 0\nflags\t\t: fpu hypervisor lahf_lm\n"
		arm     = "processor\t: 0\nFeatures\t: fp asimd\nCPU implementer\t: 0x41\n"
		kvm     = "sys/class/misc/kvm/dev"
		xenType = "sys/hypervisor/type"
	)
	server := files{
		vendor:                "Dell Inc.\n",
		product:               "PowerEdge R640\n",
		clocks:                "tsc hpet acpi_pm\n",
		cpu:                   "processor\t: 0\nflags\t\t: fpu vmx lahf_lm\n",
		"proc/1/environ":      "TERM=linux\x00mycontainer=lxc\x00",
		"proc/self/cgroup":    "0::/system.slice/brine-minion.service\n",
		"proc/self/ns/pid":    "-> pid:[4026531836]",
		"proc/self/ns/cgroup": "-> cgroup:[4026531835]",
	}
	// Each case lists how it differs from the server.
	for _, c := range []struct {
		kind, subtype string
		changes       files
	}{
		{"physical", "", nil},
		{"physical", "", files{vendor: "Amazon EC2", product: "m7i.metal-24xl"}},
		{"physical", "", files{vendor: "Microsoft Corporation", product: "Surface Laptop 4"}},
		{"physical", "", files{cpu: arm, kvm: "10:232"}},

		{"", "", files{cpu: arm}},
		{"", "", files{cpu: arm, kvm: "10:232", "sys/bus/virtio/devices/virtio0": ""}},
		{"", "", files{cpu: ""}},
		{"", "", files{"proc/self/ns/pid": ""}},

		{"kvm", "", files{vendor: "QEMU", product: "Standard PC (Q35 + ICH9, 2009)"}},
		{"kvm", "", files{vendor: "Hetzner", product: "vServer", cpu: guest, clocks: "kvm-clock tsc"}},
		{"kvm", "", files{cpu: arm, vendor: "OpenStack Foundation", product: "OpenStack Nova"}},
		{"kvm", "ovirt", files{vendor: "oVirt", product: "RHEL"}},
		{"kvm", "Nutanix AHV", files{vendor: "Nutanix", product: "AHV"}},
		{"VMware", "", files{vendor: "VMware, Inc.", product: "VMware7,1", cpu: guest}},
		{"VirtualBox", "", files{vendor: "innotek GmbH", product: "VirtualBox", clocks: "kvm-clock"}},
		{"VirtualPC", "", files{vendor: "Microsoft Corporation", product: "Virtual Machine"}},
		{"VirtualPC", "", files{clocks: "tsc hyperv_clocksource_tsc_page", cpu: guest}},
		{"gce", "", files{vendor: "Google", product: "Google Compute Engine", clocks: "kvm-clock"}},
		{"Nitro", "Amazon EC2 (t3.micro)", files{vendor: "Amazon EC2", product: "t3.micro", clocks: "kvm-clock"}},
		{"xen", "Xen PV DomU", files{xenType: "xen\n"}},
		{"xen", "Xen HVM DomU", files{vendor: "Xen", product: "HVM domU"}},
		{"xen", "Amazon EC2", files{xenType: "xen\n", "sys/class/dmi/id/product_version": "4.11.amazon\n"}},
		{"xen", "Xen Dom0", files{"proc/xen/capabilities": "control_d\n"}},
		{"virtual", "", files{cpu: guest}},
		{"virtual", "", files{cpu: arm, kvm: "10:232", "proc/device-tree/compatible": "linux,dummy-virt\x00"}},

		{"container", "Docker", files{".dockerenv": "", vendor: "QEMU", cpu: guest}},
		{"container", "Podman", files{"run/.containerenv": ""}},
		{"container", "LXC", files{"proc/1/environ": "TERM=linux\x00container=lxc\x00"}},
		{"container", "LXC", files{"proc/1/environ": "", "run/systemd/container": "lxc-libvirt\n"}},
		{"container", "kubernetes", files{"proc/self/cgroup": "0::/kubepods.slice/kubepods-pod1.slice\n"}},
		{"container", "", files{"proc/1/environ": "container=oci\x00"}},
		{"container", "", files{"proc/self/ns/pid": "-> pid:[4026532501]"}},
		{"container", "", files{"proc/self/ns/cgroup": "-> cgroup:[4026532502]"}},
		{"systemd-nspawn", "", files{"run/host/container-manager": "systemd-nspawn\n"}},
		{"openvzve", "", files{"proc/vz/veinfo": ""}},
		{"openvzhn", "", files{"proc/vz/veinfo": "", "proc/vz/version": ""}},
	} {
		system := maps.Clone(server)
		maps.Copy(system, c.changes)
		if got, want := detectVirtual(system.root()), (virtual{c.kind, c.subtype}); got != want {
			t.Errorf("%q: got %q, want %q", c.changes, got, want)
		}
	}
}

func TestAnUnknownVirtualIsLeftOut(t *testing.T) {
	grains := map[string]any{}
	detectVirtual(files{}.root()).addTo(grains)
	if len(grains) != 0 {
		t.Errorf("got %v", grains)
	}
}
