package integration

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"
)

var skipped = struct {
	sync.Mutex
	what map[string]bool
}{what: map[string]bool{}}

// skip leaves a test out, and has the run name it at its end.
func skip(t testing.TB, what string) {
	skipped.Lock()
	defer skipped.Unlock()
	skipped.what[what] = true
	t.Skip(what)
}

// tool finds a program that Go alone does not provide. Only CI must have it.
func tool(t testing.TB, name string) string {
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("BRINE_TEST_REQUIRE_TOOLS") == "" {
		skip(t, "the tests that need "+name+", which the PATH lacks; .ci/run installs it")
	}
	must(t, err)
	return path
}

// reportSkips writes to the go command's own stderr or terminal, since that hides all that a passing package prints.
func reportSkips() {
	if len(skipped.what) == 0 || testing.Verbose() {
		return
	}
	for _, path := range []string{fmt.Sprintf("/proc/%d/fd/2", os.Getppid()), "/dev/tty", "/dev/stderr"} {
		// In a file, the go command would write over it.
		if info, err := os.Stat(path); err != nil || info.Mode().IsRegular() {
			continue
		}
		if out, err := os.OpenFile(path, os.O_WRONLY, 0); err == nil {
			for _, what := range slices.Sorted(maps.Keys(skipped.what)) {
				fmt.Fprintf(out, "SKIPPED: %s.\n", what)
			}
			_ = out.Close()
			return
		}
	}
}
