package cache

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestFileThatWasUsedLongestAgoMakesRoom(t *testing.T) {
	c := Cache{Dir: filepath.Join(t.TempDir(), "cache"), Limit: 8}
	digest := func(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }
	keep := func(content string, age time.Duration) {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := os.Chtimes(path, time.Time{}, time.Now().Add(-age)); err != nil {
			t.Fatal(err)
		}
		c.Keep(digest(content), path)
	}
	has := func(content string) bool { return c.Take(digest(content), filepath.Join(t.TempDir(), "taken")) }
	keep("aaaa", 2*time.Hour)
	keep("bbbb", time.Hour)
	if !has("aaaa") {
		t.Fatal("a file that fits is not kept")
	}
	keep("cccc", 0)
	keep("larger than all", 0)
	for content, want := range map[string]bool{"aaaa": true, "bbbb": false, "cccc": true, "larger than all": false} {
		if has(content) != want {
			t.Errorf("that it has %s is not %v", content, want)
		}
	}
}
