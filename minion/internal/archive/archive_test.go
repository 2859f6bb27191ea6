package archive

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tarOf packs entries that are written NAME=CONTENT, NAME/, NAME->TARGET, NAME=>EARLIER or NAME|.
func tarOf(t testing.TB, entries ...string) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, text := range entries {
		h := tar.Header{Name: text, Mode: 0o4755}
		content := ""
		if name, link, is := strings.Cut(text, "->"); is {
			h = tar.Header{Name: name, Linkname: link, Typeflag: tar.TypeSymlink}
		} else if name, link, is := strings.Cut(text, "=>"); is {
			h = tar.Header{Name: name, Linkname: link, Typeflag: tar.TypeLink, Mode: 0o755}
		} else if name, is := strings.CutSuffix(text, "|"); is {
			h = tar.Header{Name: name, Typeflag: tar.TypeFifo}
		} else if !strings.HasSuffix(text, "/") {
			h.Name, content, _ = strings.Cut(text, "=")
			h.Size = int64(len(content))
		}
		must(t, w.WriteHeader(&h))
		_, err := io.WriteString(w, content)
		must(t, err)
	}
	must(t, w.Close())
	return out.Bytes()
}

func packed(t testing.TB, data []byte, packer func(io.Writer) io.WriteCloser) []byte {
	var out bytes.Buffer
	w := packer(&out)
	_, err := w.Write(data)
	must(t, errors.Join(err, w.Close()))
	return out.Bytes()
}

func gzipped(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }

func zipOf(t testing.TB, name, content string) []byte {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	file, err := w.Create(name)
	must(t, err)
	_, err = io.WriteString(file, content)
	must(t, errors.Join(err, w.Close()))
	return out.Bytes()
}

// extract returns the names that differed.
func extract(t testing.TB, data []byte, dir string, options Options) ([]string, error) {
	path := filepath.Join(t.TempDir(), "archive")
	must(t, os.WriteFile(path, data, 0o600))
	file, err := os.Open(path)
	must(t, err)
	defer file.Close()
	plan, err := Compare(t.Context(), file, dir, options)
	if err != nil {
		return nil, err
	}
	return plan.Differing(), plan.Extract(t.Context())
}

var roomy = Options{MaxSize: 1 << 20}

func TestEveryFormatIsExtractedOnce(t *testing.T) {
	plain := tarOf(t, "./", "./bin/run=hi")
	for name, data := range map[string][]byte{
		"tar":              plain,
		"tar.gz":           packed(t, plain, gzipped),
		"tar.zst":          packed(t, plain, func(w io.Writer) io.WriteCloser { z, _ := zstd.NewWriter(w); return z }),
		"zip":              zipOf(t, "bin/run", "hi"),
		"zip from Windows": zipOf(t, `bin\run`, "hi"),
	} {
		dir := filepath.Join(t.TempDir(), "app")
		for _, want := range [][]string{{"bin", "bin/run"}, {}} {
			if got, err := extract(t, data, dir, roomy); err != nil || !slices.Equal(got, want) {
				t.Errorf("%s: %v differed, want %v: %v", name, got, want, err)
			}
		}
		if got, err := os.ReadFile(filepath.Join(dir, "bin", "run")); string(got) != "hi" {
			t.Errorf("%s: the file has %q: %v", name, got, err)
		}
	}
}

func TestOnlyWhatDiffersIsWritten(t *testing.T) {
	dir := t.TempDir()
	data := tarOf(t, "v1/a=old", "v1/b=b", "v1/c=c", "v1/d/up->../a", "v1/hard=>v1/b", "v1/a=one")
	options := Options{MaxSize: 100, Strip: 1}
	_, err := extract(t, data, dir, options)
	must(t, err)
	if info, err := os.Stat(filepath.Join(dir, "d", "up")); err != nil || info.Mode() != 0o755 {
		t.Fatalf("the link leads to %v, which must not be setuid: %v", info, err)
	}
	must(t, os.WriteFile(filepath.Join(dir, "b"), []byte("B"), 0o600))
	must(t, os.Chmod(filepath.Join(dir, "c"), 0o600))
	for _, want := range [][]string{{"b", "c", "hard"}, {}} {
		if got, err := extract(t, data, dir, options); err != nil || !slices.Equal(got, want) {
			t.Errorf("%v differed, want %v: %v", got, want, err)
		}
	}
}

func TestNothingIsWrittenOfAnArchiveWithAFault(t *testing.T) {
	whole := packed(t, tarOf(t, "ok=1"), gzipped)
	for want, archives := range map[string][][]byte{
		"leads out of the folder": {
			tarOf(t, "ok=1", "../x=1"), tarOf(t, "ok=1", "/x=1"), tarOf(t, "ok=1", "a/../../x=1"),
			tarOf(t, "ok=1", "x=>../outside"), zipOf(t, "../x", "1"), zipOf(t, `..\x`, "1"),
		},
		"may lead out of the folder": {
			tarOf(t, "ok=1", "l->/etc"), tarOf(t, "ok=1", "l->.."), tarOf(t, "ok=1", "a/l->../.."),
			tarOf(t, "ok=1", "self->.", "l->self/.."),
		},
		"which is no folder":   {tarOf(t, "ok=1", "self->.", "self/l->../x")},
		"of another kind":      {tarOf(t, "ok=1", "way-out/x=1"), tarOf(t, "ok=1", "ok/")},
		"no earlier file":      {tarOf(t, "ok=1", "x=>way-out")},
		"longer than any path": {tarOf(t, "ok=1", strings.Repeat("a/", 100_000)+"x=1")},
		"a pipe":               {tarOf(t, "ok=1", "p|")},
		"more than max_size": {
			packed(t, tarOf(t, "ok=1", "bomb="+strings.Repeat("0", 2<<20)), gzipped),
			packed(t, append(tarOf(t, "ok=1"), make([]byte, 8<<20)...), gzipped),
			zipOf(t, "bomb", strings.Repeat("0", 2<<20)),
		},
		"is damaged":       {whole[:len(whole)-4], []byte("<html>Not found</html>")},
		"is empty":         {{}},
		"no entry is left": {tarOf(t)},
	} {
		for i, data := range archives {
			dir := t.TempDir()
			must(t, os.Symlink(t.TempDir(), filepath.Join(dir, "way-out")))
			_, err := extract(t, data, dir, roomy)
			if left, _ := os.ReadDir(dir); err == nil || !strings.Contains(err.Error(), want) || len(left) != 1 {
				t.Errorf("%s, %d: got %v, and the folder has %v", want, i, err, left)
			}
		}
	}
}

// FuzzEntries looks for names and links that lead out of the folder.
func FuzzEntries(f *testing.F) {
	f.Add("a/b", "../c", "c", ".", "a/b/x")
	f.Add("a", ".", "b", "a/..", "b/x")
	f.Fuzz(func(t *testing.T, link1, target1, link2, target2, name string) {
		if strings.ContainsAny(link1+target1+link2+target2+name, "\x00=>|") || strings.HasSuffix(name, "/") ||
			strings.HasSuffix(link1, "/") || strings.HasSuffix(link2, "/") {
			t.Skip()
		}
		outer, err := filepath.EvalSymlinks(t.TempDir())
		must(t, err)
		dir := filepath.Join(outer, "in")
		_, _ = extract(t, tarOf(t, link1+"->"+target1, link2+"->"+target2, name+"=1"), dir, roomy) // It may be refused.
		must(t, filepath.WalkDir(outer, func(path string, _ fs.DirEntry, err error) error {
			end, _ := filepath.EvalSymlinks(path) // It may lead nowhere.
			if path != outer && end != "" && !strings.HasPrefix(end+"/", dir+"/") {
				t.Errorf("%s leads to %s", path, end)
			}
			return err
		}))
	})
}
