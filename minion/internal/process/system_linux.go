package process

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

const clockID = unix.CLOCK_BOOTTIME

// self names this program even after an upgrade has replaced its file.
func self() string { return "/proc/self/exe" }

// adopt ties the command to the supervisor: it dies with it, and its orphans become the supervisor's.
func adopt(command *syscall.SysProcAttr) {
	command.Pdeathsig = syscall.SIGKILL
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // Without it a kill only takes longer.
}

// orphaned reports whether a group still runs in a session whose leader is dead.
// Ids are reused, but not both of these together. A leader that lives means
// that the command is another agent's, whose folder this one has a copy of.
func orphaned(group, session int) (found bool) {
	paths, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range paths {
		stat, _ := os.ReadFile(path) // It may have exited.
		var state string
		var parent, inGroup, inSession int
		_, _ = fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &parent, &inGroup, &inSession)
		if inSession == session && inGroup == session && !dead(filepath.Dir(path)) {
			return false
		}
		found = found || inSession == session && inGroup == group
	}
	return found
}

// dead reports whether a process is a zombie, or on its way to being one.
func dead(dir string) bool {
	_, err := os.Readlink(filepath.Join(dir, "exe"))
	return errors.Is(err, fs.ErrNotExist)
}
