// Package offer lays out the files that match a glob as the one transfer of a fetch.
//
// It keeps each file open, so that a log which is rotated meanwhile is still the same file, and takes a file as far as
// it goes at the start. It writes nothing, since a minion whose logs are wanted may well have a full disk.
package offer

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sort"
	"syscall"

	"github.com/brine/brine/bus"
)

// A short file is read at once, as far as there is room. Those of /proc never read the same twice.
const (
	maxHeldFile = 256 << 10
	maxHeld     = 4 << 20
)

// Limits bound one minion's offer.
type Limits struct {
	Files int
	Bytes int64
}

// An Offer is an [io.ReaderAt]. The caller must close it.
type Offer struct {
	Files []bus.FetchedFile
	// Bytes is the size of the files together.
	Bytes int64
	// Skipped are the matches that are no plain files, and Faults say why others cannot be read.
	Skipped, Faults []string

	parts []part
	open  []*os.File
	held  int
}

// A part is a range of the transfer.
type part struct {
	*io.SectionReader
	end int64
}

// New finds and hashes the files. A folder that matches is taken with all that is in it.
func New(ctx context.Context, glob string, limits Limits) (_ *Offer, err error) {
	o := new(Offer)
	paths, err := o.find(ctx, glob, limits)
	if err != nil {
		return nil, err
	}
	var contents []*io.SectionReader
	for _, path := range paths {
		content, err := o.add(path, limits)
		if err != nil {
			o.Faults = append(o.Faults, err.Error())
		} else {
			contents = append(contents, content)
		}
		if ctx.Err() != nil {
			o.Close()
			return nil, context.Cause(ctx)
		}
	}
	list, _ := json.Marshal(o.Files) // These have only bytes and numbers.
	header, _ := json.Marshal(bus.FetchHeader{List: int64(len(list)), Content: o.Bytes})
	start := fmt.Appendf(nil, "%-*s%s", bus.FetchHeaderSize, header, list)
	var end int64
	for _, content := range append([]*io.SectionReader{inMemory(start)}, contents...) {
		end += content.Size()
		o.parts = append(o.parts, part{content, end})
	}
	return o, nil
}

func inMemory(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

// find refuses too much before it has read any of it.
func (o *Offer) find(ctx context.Context, glob string, limits Limits) (paths []string, err error) {
	matches, err := filepath.Glob(glob)
	if err != nil || len(matches) == 0 {
		const text = `nothing matches %.200q; check the path, write \[ for a [, and name a folder in place of **`
		return nil, fmt.Errorf(text, glob)
	}
	var size int64
	visit := func(path string, _ fs.DirEntry, walkErr error) error {
		info, err := os.Stat(path)
		switch {
		case walkErr != nil:
			o.Faults = append(o.Faults, walkErr.Error())
		case err == nil && info.Mode().IsRegular():
			paths = append(paths, filepath.Clean(path))
			size += info.Size()
		case err != nil || !info.IsDir() || isLink(path):
			o.Skipped = append(o.Skipped, path)
		}
		switch {
		case len(paths)+len(o.Skipped)+len(o.Faults) > limits.Files:
			return fmt.Errorf("more than %d files match; narrow the glob, or raise --max-files", limits.Files)
		case size > limits.Bytes:
			return fmt.Errorf("more than %d bytes match; narrow the glob, or raise --max-size", limits.Bytes)
		default:
			return context.Cause(ctx)
		}
	}
	for _, match := range matches {
		if info, err := os.Stat(match); err == nil && info.IsDir() {
			match += "/" // So that a link which the user has named is followed.
		}
		if err := filepath.WalkDir(match, visit); err != nil {
			return nil, err
		}
	}
	if len(paths)+len(o.Faults) == 0 {
		return nil, fmt.Errorf("no plain file matches %.200q, or is in a folder that does; check the path", glob)
	}
	return paths, nil
}

func isLink(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode()&fs.ModeSymlink != 0
}

func (o *Offer) add(path string, limits Limits) (*io.SectionReader, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	o.open = append(o.open, file)
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	content, err := o.contentOf(file, info.Size())
	if err != nil {
		return nil, err
	}
	found, err := bus.Identify(content)
	if err != nil {
		return nil, err
	}
	if o.Bytes+found.Size > limits.Bytes {
		return nil, fmt.Errorf("%s has grown past the limit; raise --max-size", path)
	}
	o.Bytes += found.Size
	o.Files = append(o.Files, bus.FetchedFile{Path: []byte(path), Modified: info.ModTime().Unix(), File: found})
	return io.NewSectionReader(content, 0, found.Size), nil
}

func (o *Offer) contentOf(file *os.File, size int64) (*io.SectionReader, error) {
	room := max(maxHeld-o.held, 0)
	if size > int64(min(maxHeldFile, room/2)) {
		return io.NewSectionReader(file, 0, size), nil
	}
	data, err := io.ReadAll(io.LimitReader(file, int64(room)+1))
	if err == nil && len(data) > room {
		err = fmt.Errorf("%s is longer than it says, and too long to hold; copy it to a file first", file.Name())
	}
	if err != nil {
		return nil, err
	}
	o.held += len(data)
	return inMemory(data), nil
}

// ReadAt implements [io.ReaderAt].
func (o *Offer) ReadAt(into []byte, offset int64) (n int, err error) {
	first := sort.Search(len(o.parts), func(i int) bool { return o.parts[i].end > offset })
	for i := first; i < len(o.parts) && n < len(into); i++ {
		p := o.parts[i]
		left := p.end - offset - int64(n)
		wanted := into[n:][:min(int64(len(into)-n), left)]
		got, err := p.ReadAt(wanted, p.Size()-left)
		if got < len(wanted) {
			return n, fmt.Errorf("%s has shrunk or cannot be read (%w); fetch it again", o.Files[i-1].Path, err)
		}
		n += got
	}
	if n < len(into) {
		return n, io.EOF
	}
	return n, nil
}

// Close closes the files.
func (o *Offer) Close() {
	for _, file := range o.open {
		_ = file.Close() // It was only read.
	}
}
