package packages

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

var database = readRPM(`kern noarch 1.0-1 10
kern noarch 2.0-1 10
multi x86_64 3:1-1 10
multi i686 3:1-2 10
gpg-pubkey (none) ab-cd 10
`, "x86_64")

func TestNamesAndVersionsMeanWhatUsersMean(t *testing.T) {
	for name, want := range map[string]string{
		"kern":         "1.0-1,2.0-1",
		"multi":        "3:1-1",
		"multi.x86_64": "3:1-1",
		"multi.i686":   "3:1-2",
		"gpg-pubkey":   "ab-cd",
		"ker":          "",
	} {
		if got := database.Version(name); got != want {
			t.Errorf("%s has the version %q, want %q", name, got, want)
		}
	}
	for wanted, want := range map[Wanted]string{
		{Name: "kern"}:                    "[{kern.noarch 1.0-1 } {kern.noarch 2.0-1 }]",
		{Name: "kern", Version: "1.0-1"}:  "[{kern.noarch 1.0-1 }]",
		{Name: "kern", Version: "0:2.0"}:  "[{kern.noarch 2.0-1 }]",
		{Name: "kern-1.0-1.noarch"}:       "[{kern.noarch 1.0-1 }]",
		{Name: "multi-1-2"}:               "[{multi.i686 3:1-2 }]",
		{Name: "kern", Version: "1"}:      "[]",
		{Name: "multi", Version: "1-2"}:   "[{multi.i686 3:1-2 }]",
		{Name: "multi", Version: "2:1-2"}: "[]",
	} {
		if got, _ := (Order{Action: Remove, Packages: []Wanted{wanted}}).toDo(database); fmt.Sprint(got) != want {
			t.Errorf("to remove %v is to remove %v, want %s", wanted, got, want)
		}
	}
}

func TestAManagersSuccessIsCheckedAgainstTheDatabase(t *testing.T) {
	for _, c := range []struct {
		action Action
		wanted Wanted
		met    bool
	}{
		{Install, Wanted{Name: "kern", Version: "2.0"}, true},
		{Install, Wanted{Name: "kern", Version: "3.0"}, false},
		{Install, Wanted{Name: "provided-by-another"}, true},
		{Install, Wanted{Name: "kern.i686"}, false},
		{Upgrade, Wanted{Name: "kern-3.0-1"}, false},
		{Remove, Wanted{Name: "kern", Version: "1.0"}, false},
		{Remove, Wanted{Name: "kern", Version: "3.0"}, true},
	} {
		if err := (Order{Action: c.action, Packages: []Wanted{c.wanted}}).unmet(database); (err == nil) != c.met {
			t.Errorf("%s %v: %v", c.action, c.wanted, err)
		}
	}
	broken := readDpkg("half-configured app all 1 10\n", "amd64")
	if (Order{Action: Install, Packages: []Wanted{{Name: "app"}}}).unmet(broken) == nil {
		t.Error("a package that is half configured counts as installed")
	}
}

func TestAPlainNameIsAptsOwnArchitectureIfThatIsThere(t *testing.T) {
	list := readDpkg("installed lib amd64 1\ninstalled lib i386 2\n"+
		"installed steam i386 3\ninstalled docs all 4\n", "amd64")
	for name, want := range map[string]string{
		"lib":        "lib",
		"lib:i386":   "lib:i386",
		"steam":      "steam:i386",
		"docs:amd64": "docs",
	} {
		if found := list.named(name); len(found) != 1 || found[0].Plain != want {
			t.Errorf("%s means %v, want %s", name, found, want)
		}
	}
	if list.named("lib:i386")[0].isHeld([]string{"lib"}) || !list.named("steam")[0].isHeld([]string{"steam:i386"}) {
		t.Error("a hold does not go by the architecture")
	}
}

func TestOnlyACorePackageSinceTheBootNeedsAnother(t *testing.T) {
	for line, want := range map[string]bool{
		"installed linux-image-6.1.0-30-amd64 amd64 6.1 101": true,
		"installed libc6 amd64 2.36 101":                     true,
		"installed libc6 amd64 2.36 99":                      false,
		"config-files linux-image-6.1.0-9-amd64 amd64 6 101": false,
		"installed kernel-headers amd64 6.1 101":             false,
	} {
		if readDpkg(line, "amd64").NeedsReboot(time.Unix(100, 0)) != want {
			t.Errorf("%s: want %t", line, want)
		}
	}
}

const checkUpdate = `
a-package-with-a-very-long-name.noarch
                          2:1.1-1.el9     appstream
python3.11.i686           3.11-2.el9      baseos
Security: kernel-core-5.14 is an installed security update
Obsoleting Packages
grub2-tools.x86_64        1:2.06-1.el9    baseos
`

func TestCheckUpdateIsReadAcrossWrappedLines(t *testing.T) {
	const want = "map[a-package-with-a-very-long-name:2:1.1-1.el9 python3.11.i686:3.11-2.el9]"
	if got := fmt.Sprint(readCheckUpdate(checkUpdate, "x86_64")); got != want {
		t.Errorf("got %s", got)
	}
}

func FuzzOutputs(f *testing.F) {
	f.Add(checkUpdate)
	f.Add("Upgrading:\n app noarch 2-1 base 6 k\nRemoving:\n lib noarch 1-1 @base 0\n")
	f.Add("installed app all 1:2-3 10\nkern noarch 1.0-1 10\n")
	f.Add(strings.Repeat("E: no\n", 2*causeLines))
	f.Fuzz(func(t *testing.T, output string) {
		readCheckUpdate(output, "x86_64")
		if _, isNameless := readTransaction(output, "x86_64")[""]; isNameless {
			t.Error("a transaction has a package with no name")
		}
		for _, p := range append(readDpkg(output, "amd64"), readRPM(output, "x86_64")...) {
			if !p.hasVersion(p.Version) {
				t.Errorf("%+v lacks its own version", p)
			}
		}
		for _, manager := range []Manager{Apt, Dnf, Zypper} {
			cause := manager.dialect(new(runner)).describe().cause("it", outcome{1, output})
			if cause == "" || strings.Count(cause, "\n") > causeLines {
				t.Errorf("%s gives the cause %q", manager, cause)
			}
		}
	})
}
