package client

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/brine/brine/bus"
)

// FuzzOffer has a minion offer a file under any name, beside a link that leads out of its folder.
func FuzzOffer(f *testing.F) {
	for path := range strings.SplitSeq("/var/log/x,../x,/../x,/a/../../x,x,/,,/way-out/x,//x,/a\x00", ",") {
		f.Add(path, int64(2), "hi")
	}
	f.Add("/x", int64(2), "ho")
	f.Add("/x", int64(-1), "")
	f.Add("/x", int64(3), "hi")
	f.Fuzz(func(t *testing.T, path string, size int64, content string) {
		outer := t.TempDir()
		what := Collection{Minion: "a", Dir: filepath.Join(outer, "out"), MaxFiles: 1, MaxBytes: 100}
		own := filepath.Join(what.Dir, "a")
		if os.MkdirAll(own, 0o700) != nil || os.Symlink(outer, filepath.Join(own, "way-out")) != nil {
			t.Fatal("cannot make the folder")
		}
		file, _ := bus.Identify(strings.NewReader("hi"))
		file.Size = size
		list, _ := json.Marshal([]bus.FetchedFile{{Path: []byte(path), File: file}})
		header := bus.FetchHeader{List: int64(len(list)), Content: int64(len(content))}
		err := what.store(bytes.NewReader(append(list, content...)), header)
		var stored []string
		_ = filepath.WalkDir(outer, func(path string, entry fs.DirEntry, _ error) error {
			if entry != nil && entry.Type().IsRegular() {
				stored = append(stored, path)
			}
			return nil
		})
		switch {
		case err != nil && len(stored) > 0, err != nil && path == "/var/log/x" && size == 2 && content == "hi":
			t.Errorf("it has failed, and stored %q: %v", stored, err)
		case err == nil && (content != "hi" || len(stored) != 1 || stored[0] != own+path):
			t.Errorf("it has succeeded with %q, and stored %q", content, stored)
		}
	})
}

func TestOfferThatWouldCostMoreThanItsSizeIsRefused(t *testing.T) {
	empty, _ := bus.Identify(strings.NewReader(""))
	under := func(name string, depth int) bus.FetchedFile {
		return bus.FetchedFile{Path: []byte(strings.Repeat("/"+name, depth)), File: empty}
	}
	for what, files := range map[string][]bus.FetchedFile{
		"deep":         {under("a", 100)},
		"many folders": {under("a", 60), under("b", 60)},
		"many files":   {under("a", 1), under("b", 1), under("c", 1)},
	} {
		list, _ := json.Marshal(files)
		c := Collection{Minion: "a", Dir: t.TempDir(), MaxFiles: 2, MaxBytes: 1}
		err := c.store(bytes.NewReader(list), bus.FetchHeader{List: int64(len(list))})
		if made, _ := os.ReadDir(c.Dir); err == nil || len(made) > 0 {
			t.Errorf("%s: got %v, and %v was made", what, err, made)
		}
	}
}
