package joblog

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/brine/brine/batch"
)

// declaration matches a constant of the type batch.ChangeKind, and gives its value.
var declaration = regexp.MustCompile(`\bChangeKind = "([^"]+)"`)

func TestEveryDeclaredKindIsInTheTable(t *testing.T) {
	module := os.DirFS("../../..")
	declared := map[batch.ChangeKind]string{}
	err := fs.WalkDir(module, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(module, path)
		for _, match := range declaration.FindAllSubmatch(source, -1) {
			declared[batch.ChangeKind(match[1])] = path
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for name, path := range declared {
		if _, listed := kinds[name]; !listed {
			t.Errorf("%s declares the kind %q; give it its event in kinds.go, or list it as silent", path, name)
		}
	}
	for name := range kinds {
		if declared[name] == "" {
			t.Errorf("no declaration of the kind %q was found", name)
		}
	}
}

func TestAnUnknownKindHasNoEvent(t *testing.T) {
	entry := Entry{Seq: 2, Change: batch.Change{Kind: "unheard of", Minions: []string{"web1"}}}
	for event := range new(Submission).Events(entry) {
		t.Errorf("it gave the event %s", event.Tag)
	}
}
