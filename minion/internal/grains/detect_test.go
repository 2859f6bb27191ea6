package grains

import (
	"io/fs"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"
)

// files maps paths to contents. A content that starts with "-> " is a symbolic link.
type files map[string]string

func (f files) root() fs.FS {
	root := fstest.MapFS{}
	for path, text := range f {
		root[path] = &fstest.MapFile{Data: []byte(text)}
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			root[path] = &fstest.MapFile{Data: []byte(target), Mode: fs.ModeSymlink}
		}
	}
	return root
}

func TestThisMachineHasAnFQDNAndItsOwnOSArch(t *testing.T) {
	grains := detect()
	if name, _ := grains["fqdn"].(string); name == "" {
		t.Errorf("there is no fqdn in %v", grains)
	}
	want := grains["cpuarch"]
	if runtime.GOOS == "linux" && grains["os_family"] == "Debian" {
		output, err := exec.Command("dpkg", "--print-architecture").Output()
		if err != nil {
			t.Fatal(err)
		}
		want = strings.TrimSpace(string(output))
	}
	if grains["osarch"] != want {
		t.Errorf("osarch is %v, want %v", grains["osarch"], want)
	}
}

const hosts = `127.0.0.1 localhost
# 10.0.0.1 old.example.com web1
10.0.0.2 other.example.com # web1
nonsense wrong.example.com web1
10.0.0.3 web10.example.com web10
127.0.1.1	web1.example.com	WEB1
10.0.0.4 later.example.com web1
2001:db8::1 db1.example.com db1
10.0.0.5 short short.example.com
`

func TestFQDNIsTheCanonicalNameInHosts(t *testing.T) {
	for hostname, want := range map[string]string{
		"web1":                 "web1.example.com",
		"db1":                  "db1.example.com",
		"short":                "short",
		"unlisted":             "unlisted",
		"unlisted.example.com": "unlisted.example.com",
	} {
		if got := fqdn(files{"etc/hosts": hosts}.root(), hostname); got != want {
			t.Errorf("%s: got %s, want %s", hostname, got, want)
		}
	}
}

const dpkgStatus = `Package: dpkg-dev
Status: install ok installed
Architecture: all
Description: tools
 Package: dpkg

Package: dpkg
Status: deinstall ok config-files
Architecture: arm64

Package: dpkg
Status: install ok installed
Architecture: armhf
`

func TestDpkgArchIsThatOfTheInstalledDpkg(t *testing.T) {
	for status, want := range map[string]string{dpkgStatus: "armhf", "": ""} {
		if got := dpkgArch(files{"var/lib/dpkg/status": status}.root()); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func FuzzAnyFilesGiveANamedSystem(f *testing.F) {
	f.Add("ID=mendel\nPRETTY_NAME='a b'\nCPE_NAME=cpe:/o:opensuse:leap:", "CentOS release 6.10 (Final)")
	f.Add("NAME='/Linux'\nDISTRIB_ID=x", hosts)
	f.Add("", dpkgStatus)
	f.Fuzz(func(t *testing.T, variables, other string) {
		root := files{
			"etc/os-release": variables, "etc/lsb-release": variables, "etc/redhat-release": other,
			"etc/hosts": other, "var/lib/dpkg/status": other, "proc/cpuinfo": other, "proc/1/environ": other,
		}.root()
		system := readDistribution(root)
		system.addTo(map[string]any{})
		if system.os == "" || system.family == "" || system.fullName == "" || fqdn(root, "web1") == "" {
			t.Errorf("a name is empty: %+v, fqdn %q", system, fqdn(root, "web1"))
		}
		if arch := dpkgArch(root); !strings.Contains(other, arch) {
			t.Errorf("made up the architecture %q", arch)
		}
		if detectVirtual(root).kind == "physical" {
			t.Error("physical, though a container is not ruled out")
		}
	})
}
