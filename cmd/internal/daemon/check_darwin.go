package daemon

import "golang.org/x/sys/unix"

// isKernels reports whether a path is on the file system of /dev, where not even root can make a file.
func isKernels(path string) bool {
	var system unix.Statfs_t
	return unix.Statfs(path, &system) == nil && unix.ByteSliceToString(system.Fstypename[:]) == "devfs"
}
