package render

import (
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
)

var update = flag.Bool("update", false, "rewrite the files in testdata with what is printed now")

// epoch is in the local zone, so that it prints the same everywhere.
var epoch = time.Date(2027, 1, 5, 22, 0, 0, 0, time.Local)

func at(d time.Duration) bus.Time { return bus.Time{Time: epoch.Add(d)} }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectText(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

// expectGolden compares got with testdata/NAME.txt.
func expectGolden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name+".txt")
	if *update {
		must(t, os.WriteFile(path, []byte(got), 0o600))
	}
	if want := readFile(t, path); got != want {
		t.Errorf("%s: got\n%s\nwant\n%s", path, got, want)
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

// tempFile stands in for a stdout or stderr that is not a terminal.
func tempFile(t *testing.T) *os.File {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "output"))
	must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return file
}

func parse[T any](t *testing.T, yaml string) (value T) {
	t.Helper()
	must(t, document.Decode("test", []byte(yaml), &value))
	return value
}

// mixedJob has ended, with each kind of result.
func mixedJob() *bus.Record {
	nestedValue := returning(`{"disks": ["sda", {"md0": 1.10}], "swap": null, "up": true}`)
	failure := returning(`"no space\nleft"`)
	failure.Retcode = 2
	return &bus.Record{
		JID:      "1",
		Status:   batch.StatusError,
		Reason:   "stopped past max_failures of 1: 1 failed, 1 timedout, 1 down",
		User:     "ann",
		Received: at(0),
		Ended:    at(2340 * time.Millisecond),
		Spec:     batch.Spec{Target: batch.Target{"web*"}, Call: batch.Call{Fun: "app.check", Arg: []any{"a b", 7}}},
		Window:   2,
		Counts:   batch.Counts{batch.OK: 2, batch.Failed: 1, batch.TimedOut: 1, batch.Down: 1},
		Minions: map[string]*bus.MinionRecord{
			"web1":  {Outcome: batch.Failed, Returned: failure},
			"web2":  {Outcome: batch.OK, Returned: nestedValue},
			"web3":  {Outcome: batch.TimedOut, Late: returning(`"done"`)},
			"web4":  {Outcome: batch.Down},
			"web10": {Outcome: batch.OK, Returned: nestedValue},
		},
	}
}
