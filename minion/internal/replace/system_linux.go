package replace

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// The flags of chattr(1), from linux/fs.h.
const (
	// lockedFlags are immutable (i) and append only (a).
	lockedFlags = 0x10 | 0x20
	// chosenFlags are those that a user sets on a file, where the others are the file system's own:
	// s, u, c, S, d, A, m, j, t and C.
	chosenFlags = 0x1 | 0x2 | 0x4 | 0x8 | 0x40 | 0x80 | 0x400 | 0x4000 | 0x8000 | 0x800000
)

func readFlags(path string) (uint32, error) {
	var flags uint32
	if file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0); err == nil {
		flags, _ = unix.IoctlGetUint32(int(file.Fd()), unix.FS_IOC_GETFLAGS) // Not every file system has any.
		_ = file.Close()
	}
	if flags&lockedFlags != 0 {
		return 0, fmt.Errorf("%s is immutable or append-only; allow the change with chattr -i -a", path)
	}
	return flags & chosenFlags, nil
}

func addFlags(file *os.File, flags uint32) error {
	if flags == 0 {
		return nil
	}
	present, err := unix.IoctlGetUint32(int(file.Fd()), unix.FS_IOC_GETFLAGS)
	if err == nil {
		err = unix.IoctlSetPointerInt(int(file.Fd()), unix.FS_IOC_SETFLAGS, int(present|flags))
	}
	if err != nil {
		return fmt.Errorf("cannot keep the flags: %w", errors.Join(errors.ErrUnsupported, err))
	}
	return nil
}

// reserve makes sure of the room for a file to grow to a size, on a file system that can.
func reserve(file *os.File, size int64) error {
	if size == 0 {
		return nil
	}
	err := unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, size)
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}
