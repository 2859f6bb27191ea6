package jinja

import (
	"fmt"
	"os"
	"syscall"
)

// limitMemory has the kernel refuse this process more than so many bytes beyond what it has.
func limitMemory(more uint64) {
	statm, _ := os.ReadFile("/proc/self/statm") // Without it, what it has counts too.
	var skipped, pages uint64
	_, _ = fmt.Sscan(string(statm), &skipped, &skipped, &skipped, &skipped, &skipped, &pages)
	limit := pages*uint64(os.Getpagesize()) + more //nolint:gosec // A size is positive.

	_ = syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: limit, Max: limit}) // It fails if that is lower.
}
