// Package cache keeps a minion's files by their SHA-256, so that a retry or a second job does not fetch them again.
//
// A file is shared with its users by hard links, so dropping it never takes it from a call. Several processes may
// use one cache. It is only an aid: whatever fails here, the file is fetched again.
package cache

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/brine/brine/bus"
)

// maxFiles bounds the time that trimming takes.
const maxFiles = 1000

// A Cache is a folder, and the most bytes that it may hold.
type Cache struct {
	Dir   string `json:"dir"`
	Limit int64  `json:"limit"`
}

// Take links the file with a SHA-256 to a new path, and reports whether it could. It drops a file that is damaged.
func (c Cache) Take(digest, path string) bool {
	kept := filepath.Join(c.Dir, digest)
	file, err := os.Open(kept)
	if err != nil {
		return false
	}
	defer file.Close()
	if found, err := bus.Identify(file); err != nil || found.SHA256 != digest {
		_ = os.Remove(kept)
		return false
	}
	now := time.Now()
	_ = os.Chtimes(kept, now, now)
	return os.Link(kept, path) == nil
}

// Keep adds a file that has been checked, and drops those that were used longest ago if there is no room.
func (c Cache) Keep(digest, path string) {
	info, err := os.Stat(path)
	if err != nil || info.Size() > c.Limit || c.Limit == 0 || os.MkdirAll(c.Dir, 0o700) != nil {
		return
	}
	_ = os.Link(path, filepath.Join(c.Dir, digest))
	c.Trim()
}

// Trim drops files until the cache is within its limit.
func (c Cache) Trim() {
	entries, _ := os.ReadDir(c.Dir)
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var size int64
	for i, file := range files {
		size += file.Size()
		if size > c.Limit || i >= maxFiles {
			_ = os.Remove(filepath.Join(c.Dir, file.Name()))
		}
	}
}
