package process

import (
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const clockID = unix.CLOCK_MONOTONIC // Here it goes on during sleep.

// Self names this program.
func Self() string {
	path, _ := os.Executable() // Starting "" fails with an error of its own.
	return path
}

func adopt(*syscall.SysProcAttr) {}

// resetSignals handles what nohup or a shell may have ignored, since commands do not inherit a handler.
func resetSignals() { signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGINT) }

// inheritance describes what commands inherit from this process, and another process can change.
func inheritance() string {
	priority, _ := unix.Getpriority(unix.PRIO_PROCESS, 0) // It cannot fail for oneself.
	return strconv.Itoa(priority)
}

// descendants knows only whether the command's group is still there.
func descendants(group int) []descendant {
	if syscall.Kill(-group, 0) != nil {
		return nil
	}
	return []descendant{{pid: group}}
}

// orphaned reports whether a command still runs in a session whose leader is dead.
func orphaned(group, session int) bool {
	actual, err := unix.Getsid(group)
	return err == nil && actual == session && syscall.Kill(session, 0) != nil
}

// Booted returns when the machine started.
func Booted() (time.Time, error) { return time.Now().Add(-Clock()), nil }
