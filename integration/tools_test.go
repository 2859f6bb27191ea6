package integration

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
)

var missingTools struct {
	sync.Mutex
	names map[string]bool
}

// tool finds a program that Go alone does not provide. Only CI must have it.
func tool(t *testing.T, name string) string {
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("BRINE_TEST_REQUIRE_TOOLS") == "" {
		missingTools.Lock()
		defer missingTools.Unlock()
		if missingTools.names == nil {
			missingTools.names = map[string]bool{}
		}
		missingTools.names[name] = true
		t.Skipf("%s is not on the PATH; .ci/run installs it and runs this test", name)
	}
	must(t, err)
	return path
}

// tellOfMissingTools writes to the go command's own stderr or terminal, since that hides all that a passing package prints.
func tellOfMissingTools() {
	if len(missingTools.names) == 0 || testing.Verbose() {
		return
	}
	for _, path := range []string{fmt.Sprintf("/proc/%d/fd/2", os.Getppid()), "/dev/tty", "/dev/stderr"} {
		if info, err := os.Stat(path); err != nil || info.Mode().IsRegular() { // In a file, the go command would write over it.
			continue
		}
		if out, err := os.OpenFile(path, os.O_WRONLY, 0); err == nil {
			fmt.Fprintf(out, "SKIPPED: the tests that need %s, which the PATH lacks. .ci/run installs them and skips nothing.\n",
				strings.Join(slices.Sorted(maps.Keys(missingTools.names)), ", "))
			_ = out.Close()
			return
		}
	}
}
