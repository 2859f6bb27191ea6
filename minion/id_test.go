package minion

import (
	"os"
	"path/filepath"
	"testing"
)

func TestRenamedHostKeepsItsIDOnlyIfKnownToBeTheSameMachine(t *testing.T) {
	machine := func(id string) string {
		path := filepath.Join(t.TempDir(), "machine-id")
		if id != "missing" {
			if err := os.WriteFile(path, []byte(id), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		return machineOf(path, path+".missing")
	}
	for _, c := range []struct{ then, now, want string }{
		{"1\n", "1\n", "old"},
		{"1\n", "2\n", "new"},
		{"1\n", "missing", "new"},
		{"missing", "1\n", "new"},
		{"missing", "missing", "new"},
		{"", "", "new"},
		{"\n", "\n", "new"},
		{"uninitialized\n", "uninitialized\n", "new"},
	} {
		kept := keptID{ID: "old", Machine: machine(c.then)}
		if id, notice := kept.choose("", "new", machine(c.now)); id != c.want || notice == "" {
			t.Errorf("from machine %q to %q the id is %s, with the notice %q; want %s",
				c.then, c.now, id, notice, c.want)
		}
		if id, notice := kept.choose("", "old", machine(c.now)); id != "old" || notice != "" {
			t.Errorf("from machine %q to %q under the same name, the id is %s, with the notice %q",
				c.then, c.now, id, notice)
		}
	}
}
