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
