package daemon

import "golang.org/x/sys/unix"

// isKernels reports whether a path is on a file system such as /proc. Root passes every check of access there,
// and still can make no file.
func isKernels(path string) bool {
	var system unix.Statfs_t
	if unix.Statfs(path, &system) != nil {
		return false
	}
	switch uint32(system.Type) { //nolint:gosec // It is 32 bits of magic, in a type that differs between architectures.
	case unix.PROC_SUPER_MAGIC, unix.SYSFS_MAGIC,
		unix.CGROUP_SUPER_MAGIC, unix.CGROUP2_SUPER_MAGIC, unix.DEVPTS_SUPER_MAGIC,
		unix.DEBUGFS_MAGIC, unix.TRACEFS_MAGIC, unix.SECURITYFS_MAGIC, unix.SELINUX_MAGIC, unix.BPF_FS_MAGIC,
		unix.PSTOREFS_MAGIC, unix.EFIVARFS_MAGIC, unix.BINFMTFS_MAGIC:
		return true
	default:
		return false
	}
}
