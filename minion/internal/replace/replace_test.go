package replace

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

// ACLs, capabilities and mount points need root and a file system that has them, so the real hosts test those.

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func setUp(t *testing.T) (path, source string) {
	dir := t.TempDir()
	path = filepath.Join(dir, "file")
	source = filepath.Join(dir, "source")
	must(t, os.WriteFile(path, []byte("old and longer"), 0o600))
	must(t, os.Chmod(path, 0o640)) //nolint:gosec // It differs from every default.
	must(t, os.WriteFile(source, []byte("new"), 0o600))
	return path, source
}

func expect(t *testing.T, path, content string, mode fs.FileMode) {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	info, err := os.Lstat(path)
	must(t, err)
	if string(data) != content || info.Mode() != mode {
		t.Errorf("%s has %q and %s, want %q and %s", filepath.Base(path), data, info.Mode(), content, mode)
	}
}

func TestAReaderKeepsTheWholeOldContent(t *testing.T) {
	path, source := setUp(t)
	reader, err := os.Open(path)
	must(t, err)
	defer reader.Close()
	must(t, File(path, source, Options{}))
	expect(t, path, "new", 0o640)
	if n, _ := reader.Read(make([]byte, 100)); n != len("old and longer") {
		t.Errorf("the reader got %d bytes", n)
	}
}

func TestEveryNameOfAFileGetsTheContent(t *testing.T) {
	path, source := setUp(t)
	must(t, os.Link(path, path+"2"))
	must(t, File(path, source, Options{}))
	expect(t, path+"2", "new", 0o640)
}

func TestALinkIsFollowedOnlyOnRequest(t *testing.T) {
	path, source := setUp(t)
	must(t, os.Symlink(path, path+"2"))
	must(t, os.Symlink(path, path+"3"))
	must(t, File(path+"2", source, Options{Mode: new(uint32(0o600))}))
	expect(t, path+"2", "new", 0o600)
	expect(t, path, "old and longer", 0o640)
	must(t, File(path+"3", source, Options{FollowLinks: true}))
	expect(t, path, "new", 0o640)
}

func TestAFileInAClosedFolderIsWrittenInPlace(t *testing.T) {
	path, source := setUp(t)
	must(t, os.Chmod(filepath.Dir(path), 0o500))                    //nolint:gosec // It is a folder.
	defer func() { must(t, os.Chmod(filepath.Dir(path), 0o700)) }() //nolint:gosec // Likewise.
	must(t, File(path, source, Options{}))
	expect(t, path, "new", 0o640)
}
