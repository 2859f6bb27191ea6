package process

import (
	"time"

	"golang.org/x/sys/unix"
)

// Clock reads a clock that all processes of one boot share, that nobody can
// set, and that goes on while the machine is suspended.
func Clock() time.Duration {
	var now unix.Timespec
	if err := unix.ClockGettime(clockID, &now); err != nil {
		panic(err) // Every supported kernel has this clock.
	}
	return time.Duration(now.Nano())
}
