package process

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const clockID = unix.CLOCK_MONOTONIC // Here it goes on during sleep.

func self() string {
	path, _ := os.Executable() // Starting "" fails with an error of its own.
	return path
}

func adopt(*syscall.SysProcAttr) {}

// orphaned reports whether a command still runs in a session whose leader is dead.
func orphaned(group, session int) bool {
	actual, err := unix.Getsid(group)
	return err == nil && actual == session && syscall.Kill(session, 0) != nil
}
