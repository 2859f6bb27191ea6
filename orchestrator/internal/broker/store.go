package broker

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// This file has all that Brine knows of how the server lays out its files.

// messageDirs matches the folder of each stream's messages.
const messageDirs = "jetstream/*/streams/*/msgs"

// dropIndexes has the server check every message as it opens its streams, and count only those that are intact.
// With an index it would count a damaged message, and later pass over that message in silence.
func dropIndexes(storeDir string) error {
	indexes, err := fs.Glob(os.DirFS(storeDir), messageDirs+"/index.db")
	for _, index := range indexes {
		err = errors.Join(err, os.Remove(filepath.Join(storeDir, index)))
	}
	return err
}

// CopyMessages gives the streams of one store the messages of another's. No broker may have either open.
// That is how a lone server can read the store of a cluster's member.
func CopyMessages(to, from string) error {
	dirs, err := fs.Glob(os.DirFS(to), messageDirs)
	for _, dir := range dirs {
		target := filepath.Join(to, dir)
		err = errors.Join(err, os.RemoveAll(target), os.CopyFS(target, os.DirFS(filepath.Join(from, dir))))
	}
	return err
}

// BytesCut returns by how much the server has shortened the files of messages in a copy of a store, as it opened them.
func BytesCut(opened, original string) (cut int64, err error) {
	dirs, err := fs.Glob(os.DirFS(opened), messageDirs)
	for _, dir := range dirs {
		names, _ := fs.Glob(os.DirFS(original), dir+"/*.blk") // The pattern is valid.
		for _, name := range names {
			cut += max(sizeOf(filepath.Join(original, name))-sizeOf(filepath.Join(opened, name)), 0)
		}
	}
	return cut, err
}

// sizeOf is 0 for a file that is not there.
func sizeOf(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}
