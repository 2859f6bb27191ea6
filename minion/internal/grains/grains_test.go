package grains

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func write(t *testing.T, file, text string) {
	t.Helper()
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// start loads the grains as a minion does.
func start(t *testing.T, file, set string) *Grains {
	t.Helper()
	g, err := Load("a", file, set)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func TestFileOverridesDetectionAndSetOverridesTheFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "grains")
	set := filepath.Join(t.TempDir(), "set")
	write(t, file, "os: Mine\nrack: 1\nid: other\n")
	g := start(t, file, set)
	if err := g.Set("rack", "007"); err != nil {
		t.Fatal(err)
	}
	if g.Set("id", "b") == nil || g.Set("large", strings.Repeat("x", 200<<10)) == nil {
		t.Error("a grain that cannot be was set")
	}
	all := start(t, file, set).All()
	if all["os"] != "Mine" || all["rack"] != "007" || all["id"] != "a" || all["large"] != nil || all["kernel"] == nil {
		t.Errorf("got %v", all)
	}
}

func TestOnlyReloadReadsTheFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "grains")
	write(t, file, "role: web\nold: here\n")
	g := start(t, file, filepath.Join(t.TempDir(), "set"))
	write(t, file, "role: db\nrack: r2\n")
	if err := g.Set("rack", "r7"); err != nil {
		t.Fatal(err)
	}
	g.Refresh()
	if g.All()["role"] != "web" {
		t.Errorf("before Reload: got %v", g.All())
	}
	if err := g.Reload(); err != nil {
		t.Fatal(err)
	}
	if all := g.All(); all["role"] != "db" || all["old"] != nil || all["rack"] != "r7" {
		t.Errorf("got %v", all)
	}
}

func TestReloadOfABadFileChangesNothing(t *testing.T) {
	for want, spoil := range map[string]func(file string){
		"grains:2":           func(file string) { write(t, file, "role: db\nrole: db\n") },
		"the limit is":       func(file string) { write(t, file, "role: "+strings.Repeat("x", 200<<10)) },
		"check the path":     func(string) {},
		"not a regular file": func(file string) { _ = os.Symlink(os.DevNull, file) },
	} {
		file := filepath.Join(t.TempDir(), "grains")
		write(t, file, "role: web\n")
		g := start(t, file, filepath.Join(t.TempDir(), "set"))
		if err := os.Remove(file); err != nil {
			t.Fatal(err)
		}
		spoil(file)
		err := g.Reload()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		g.Refresh()
		if g.All()["role"] != "web" {
			t.Errorf("%s: the role changed", want)
		}
	}
}
