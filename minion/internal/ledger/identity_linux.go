package ledger

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// fileIdentity identifies one file during one boot, or is empty if that cannot be done.
// The birth time tells the file from a copy that was given its inode.
func fileIdentity(path string) string {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	var file unix.Statx_t
	if err != nil || unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_INO|unix.STATX_BTIME, &file) != nil {
		return ""
	}
	return fmt.Sprintf("%.36s %d:%d %d %d.%d",
		boot, file.Dev_major, file.Dev_minor, file.Ino, file.Btime.Sec, file.Btime.Nsec)
}
