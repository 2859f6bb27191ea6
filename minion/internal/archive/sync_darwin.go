package archive

import (
	"os"
	"syscall"
)

// syncAll syncs every file system, as macOS cannot sync just one.
func syncAll(*os.Root) error { return syscall.Sync() }
