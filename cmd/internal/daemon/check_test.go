package daemon

import (
	"errors"
	"os"
	"runtime"
	"strings"
	"testing"
)

func TestFolderThatCanBeNeitherUsedNorMadeIsRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := errors.Join(os.Mkdir("folder", 0o700), os.Mkdir("locked", 0o500), os.WriteFile("file", nil, 0o600),
		os.Symlink("folder", "link"), os.Symlink("nothing", "dangling"), os.Symlink("loop", "loop")); err != nil {
		t.Fatal(err)
	}
	faults := map[string]string{
		"folder": "", "folder/new/": "", "new/deep": "", "link": "", "link/new": "",
		"file":         "not a folder",
		"file/new":     "not a directory",
		"dangling":     "link to nothing",
		"dangling/new": "link to nothing",
		"loop":         "symbolic links",

		strings.Repeat("x", 300): "too long",
	}
	if os.Geteuid() != 0 {
		faults["locked"] = "permission denied"
		faults["locked/new"] = "permission denied"
	}
	if runtime.GOOS == "linux" {
		faults["/proc"] = "the kernel's files"
		faults["/proc/x/y"] = "the kernel's files"
	}
	for path, fault := range faults {
		err := checkFolder(path)
		if (err == nil) != (fault == "") || err != nil && !strings.Contains(err.Error(), fault) {
			t.Errorf("%s: got %v, want the fault %q", path, err, fault)
		}
	}
}

func TestNewFolderIsToldOfOnlyBesideAnEnrolledOne(t *testing.T) {
	hasKey := func(folder string) bool { return strings.HasPrefix(folder, "enrolled") }
	for _, c := range []struct {
		folder, usual string
		warns         bool
	}{
		{"new", "enrolled", true},
		{"new", "empty", false},
		{"enrolled", "enrolled", false},
		{"enrolled too", "enrolled", false},
	} {
		got := newFolderWarning(c.folder, hasKey, "unused", c.usual)
		if (got != "") != c.warns || c.warns && !strings.Contains(got, "are in "+c.usual) {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
