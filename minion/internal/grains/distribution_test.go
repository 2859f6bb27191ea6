package grains

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
)

func TestDistributionsHaveSaltsNames(t *testing.T) {
	archive, err := txtar.ParseFile("testdata/distributions.txtar")
	if err != nil {
		t.Fatal(err)
	}
	all := files{}
	for _, file := range archive.Files {
		all[file.Name] = string(file.Data)
	}
	systems, err := fs.ReadDir(all.root(), ".")
	if err != nil || len(systems) == 0 {
		t.Fatalf("found no systems: %v", err)
	}
	columns := []string{"os", "os_family", "osfullname", "osrelease", "osmajorrelease", "oscodename", "osfinger"}
	for _, system := range systems {
		root, err := fs.Sub(all.root(), system.Name())
		if err != nil {
			t.Fatal(err)
		}
		grains := map[string]any{}
		readDistribution(root).addTo(grains)
		var values []string
		for _, name := range columns {
			value, found := grains[name]
			if !found {
				value = "-"
			}
			values = append(values, fmt.Sprint(value))
		}
		if got, want := strings.Join(values, " | "), readText(root, "want"); got != want {
			t.Errorf("%s:\n got %s\nwant %s", system.Name(), got, want)
		}
	}
}

// A name that Salt's tables put elsewhere must not cost a system its package manager.
func TestIDsChooseTheFamilyWhateverTheName(t *testing.T) {
	for want, ids := range map[string]string{
		"Debian": "debian ubuntu raspbian",
		"RedHat": "rhel centos fedora rocky almalinux amzn ol",
		"Suse":   "sles suse opensuse-leap opensuse-tumbleweed",
	} {
		for id := range strings.FieldsSeq(ids) {
			for _, name := range []string{"Unheard Of", "Enterprise Desktop", "Linux Mint", "SLES"} {
				for _, line := range []string{"ID=" + id, `ID_LIKE="other ` + id + ` arch"`} {
					got := readDistribution(files{"etc/os-release": "NAME='" + name + "'\n" + line}.root())
					if got.family != want {
						t.Errorf("%s with %s: got %s, want %s", name, line, got.family, want)
					}
				}
			}
		}
	}
}
