package grains

import (
	"bufio"
	"io"
	"io/fs"
	"iter"
	"strings"
)

// maxText is how many bytes of a file readText reads.
const maxText = 16 << 10

// readText returns the start of a file without the space around it, or nothing if the file cannot be read.
func readText(root fs.FS, path string) string {
	file, err := root.Open(path)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	data, _ := io.ReadAll(io.LimitReader(file, maxText))
	return strings.TrimSpace(string(data))
}

// readLines yields the lines of a file that may be large, as far as it can be read.
func readLines(root fs.FS, path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		file, err := root.Open(path)
		if err != nil {
			return
		}
		defer func() { _ = file.Close() }()
		scanner := bufio.NewScanner(file)
		for scanner.Scan() {
			if !yield(scanner.Text()) {
				return
			}
		}
	}
}

func exists(root fs.FS, path string) bool {
	_, err := fs.Stat(root, path)
	return err == nil
}
