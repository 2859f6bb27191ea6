package grains

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestReleasesHaveSaltsNames(t *testing.T) {
	for text, want := range map[string]string{
		"NAME=\"Ubuntu\"\nID=ubuntu\nID_LIKE=debian\nVERSION_ID=\"22.10\"\n":            "Ubuntu Debian 22.10 22",
		"NAME=\"Rocky Linux\"\nID=\"rocky\"\nVERSION_ID=\"9.3\"\n":                      "Rocky RedHat 9.3 9",
		"NAME='Linux Mint'\nID=linuxmint\nID_LIKE=\"ubuntu debian\"\nVERSION_ID=21\r\n": "Linux Mint Debian 21 21",
		"": "Linux Linux  <nil>",
	} {
		g := map[string]any{}
		describeRelease(g, text)
		if got := fmt.Sprintf("%v %v %v %v", g["os"], g["os_family"], g["osrelease"], g["osmajorrelease"]); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestFileOverridesDetectionAndSetOverridesTheFile(t *testing.T) {
	file, set := filepath.Join(t.TempDir(), "grains"), filepath.Join(t.TempDir(), "set")
	if err := os.WriteFile(file, []byte("os: Mine\nrack: 1\nid: other\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	g, err := Load("a", file, set)
	if err != nil || g.Set("rack", "007") != nil {
		t.Fatal(err)
	}
	if g.Set("id", "b") == nil || g.Set("large", strings.Repeat("x", 200<<10)) == nil {
		t.Error("a grain that cannot be was set")
	}
	if g, err = Load("a", file, set); err != nil {
		t.Fatal(err)
	}
	if all := g.All(); all["os"] != "Mine" || all["rack"] != "007" || all["id"] != "a" || all["large"] != nil || all["kernel"] == nil {
		t.Errorf("got %v", all)
	}
}
