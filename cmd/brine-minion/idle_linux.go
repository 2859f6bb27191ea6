package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"
)

// unmapCode lets go of the pages of this program's code, most of which only its start or a call has needed.
// They stay in the page cache until the kernel wants the room, and come back when they are used.
func unmapCode() {
	program, err := os.Readlink("/proc/self/exe")
	if err != nil {
		return
	}
	maps, _ := os.ReadFile("/proc/self/maps") // Without it, nothing is unmapped.
	for line := range strings.Lines(string(maps)) {
		var start, end uintptr
		var access string
		_, err := fmt.Sscanf(line, "%x-%x %s", &start, &end, &access)
		// Only code is sure to be as it is in the file. Other read-only parts may have been relocated.
		if err == nil && access == "r-xp" && strings.HasSuffix(line, " "+program+"\n") {
			_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, start, end-start, syscall.MADV_DONTNEED)
		}
	}
}
