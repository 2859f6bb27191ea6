package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Check is a run with --check-config, once the config is loaded. It judges the data folder, and leaves the rest to
// checkConfig. hasKey reports whether a folder has the key by which the fleet knows a daemon.
// The verdict names the file, since a check of the wrong one proves nothing.
func (f *Flags) Check(checkConfig func() error, hasKey func(folder string) bool) error {
	if err := checkFolder(*f.dataDir); err != nil {
		return Usage(fmt.Errorf("data_dir: %w; make the folder for this user, or choose another", err))
	}
	if err := checkConfig(); err != nil {
		return err
	}
	// A packaged master is not root, and has the system's folder all the same.
	usual := []string{DataDir(f.role), filepath.Join(SystemDataDir, f.role)}
	if warning := newFolderWarning(*f.dataDir, hasKey, usual...); warning != "" {
		fmt.Fprintf(os.Stderr, "brine-%s: %s\n", f.role, warning)
	}
	if _, err := os.Stat(f.path()); err != nil {
		fmt.Printf("The config is valid. No file was read, since there is no %s.\n", f.path())
	} else {
		fmt.Printf("The config in %s is valid.\n", f.path())
	}
	return nil
}

// newFolderWarning is empty unless a start in the folder would leave behind the key in one of the usual folders.
func newFolderWarning(folder string, hasKey func(string) bool, usual ...string) string {
	if hasKey(folder) {
		return ""
	}
	for _, other := range usual {
		if other != "" && hasKey(other) {
			return fmt.Sprintf("warning: %s would be a new data folder, without the key and state that are in %s; "+
				"to keep those, correct data_dir, or stop the daemon and move them", folder, other)
		}
	}
	return ""
}

// checkFolder says why this user could neither use nor make a folder, as far as can be told without trying.
func checkFolder(path string) error {
	if path == "" { // The config's own check tells of that.
		return nil
	}
	nearest := filepath.Clean(path)
	needs := uint32(unix.R_OK | unix.W_OK | unix.X_OK)
	for isMissing(nearest) && nearest != filepath.Dir(nearest) {
		nearest = filepath.Dir(nearest)
		needs = unix.W_OK | unix.X_OK
	}
	info, err := os.Stat(nearest)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = fmt.Errorf("%s is a link to nothing", nearest)
	case err != nil: // It is wrapped below.
	case !info.IsDir():
		err = fmt.Errorf("%s is not a folder", nearest)
	case isKernels(nearest):
		err = fmt.Errorf("%s is on a file system that holds only the kernel's files", nearest)
	default:
		err = unix.Access(nearest, needs)
		if err != nil {
			err = fmt.Errorf("%s: %w", nearest, err)
		}
	}
	if err != nil {
		return fmt.Errorf("%s can be neither used nor made: %w", path, err)
	}
	return nil
}

func isMissing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}
