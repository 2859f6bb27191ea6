package process

import (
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
