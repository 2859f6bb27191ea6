package archive

import (
	"os"

	"golang.org/x/sys/unix"
)

// syncAll syncs the root's whole file system, which is far faster than to sync many small files.
func syncAll(root *os.Root) error {
	dir, err := root.Open(".")
	if err != nil {
		return err
	}
	defer dir.Close()
	return unix.Syncfs(int(dir.Fd()))
}
