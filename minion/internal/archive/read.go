package archive

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/klauspost/compress/zstd"
)

// maxZstdWindow is what `zstd --long` uses, and bounds the memory that unpacking takes.
const maxZstdWindow = 128 << 20

// An entry is one item of an archive.
type entry struct {
	name string
	// mode has the type and the permissions.
	mode     fs.FileMode
	size     int64
	modified time.Time
	// link is a symbolic link's target or, with isHardLink, the name of an earlier entry.
	link       string
	isHardLink bool
	content    io.Reader
}

// read passes each entry of an archive to visit. The first bytes say what kind it is, whatever its name.
func read(file *os.File, maxStream int64, visit func(entry) error) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	whole := bufio.NewReader(io.NewSectionReader(file, 0, info.Size()))
	magic, _ := whole.Peek(6) // A shorter file is no archive, as tar will find.
	var stream io.Reader = whole
	switch starts := func(text string) bool { return bytes.HasPrefix(magic, []byte(text)) }; {
	case info.Size() == 0:
		return errors.New("it is empty; check how it was made")
	case starts("PK\x03\x04"), starts("PK\x05\x06"):
		return readZip(file, info.Size(), visit)
	case starts("\xfd7zXZ"), starts("BZh9"):
		return errors.New("it is packed with xz or bzip2; pack it with gzip or zstd")
	case starts("\x1f\x8b"):
		stream, err = gzip.NewReader(whole)
	case starts("\x28\xb5\x2f\xfd"), starts("\x50\x2a\x4d\x18"): // The second is how pzstd starts.
		stream, err = zstd.NewReader(whole, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
	}
	if err != nil {
		return damaged(err)
	}
	return readTar(&io.LimitedReader{R: stream, N: maxStream}, visit)
}

func damaged(err error) error {
	return fmt.Errorf("it is damaged, or is no tar, tar.gz, tar.zst or zip (%w)", err)
}

func readTar(stream *io.LimitedReader, visit func(entry) error) error {
	archive := tar.NewReader(stream)
	for {
		header, err := archive.Next()
		atEnd := errors.Is(err, io.EOF)
		if atEnd {
			_, err = io.Copy(io.Discard, stream) // The checksum of a packed stream comes last.
		}
		switch {
		case stream.N <= 0:
			return errTooLarge
		case err != nil:
			return damaged(err)
		case atEnd:
			return nil
		case header.Typeflag == tar.TypeXGlobalHeader: // As `git archive` writes.
			continue
		}
		err = visit(entry{
			name:       header.Name,
			mode:       header.FileInfo().Mode(),
			size:       header.Size,
			modified:   header.ModTime,
			link:       header.Linkname,
			isHardLink: header.Typeflag == tar.TypeLink,
			content:    archive,
		})
		if err != nil {
			return err
		}
	}
}

func readZip(file io.ReaderAt, size int64, visit func(entry) error) error {
	archive, err := zip.NewReader(file, size)
	if err != nil {
		return damaged(err)
	}
	for _, item := range archive.File {
		if err := visitZipped(item, visit); err != nil {
			return err
		}
	}
	return nil
}

// madeOnUnix is the number of that system in a zip.
const madeOnUnix = 3

func visitZipped(item *zip.File, visit func(entry) error) error {
	if isEncrypted := item.Flags&1 != 0; isEncrypted {
		return errors.New("it has a password; pack it without one")
	}
	content, err := item.Open()
	if err != nil {
		return damaged(err)
	}
	defer func() { _ = content.Close() }() // It is only read.
	e := entry{name: item.Name, mode: item.Mode(), size: item.FileInfo().Size(), modified: item.Modified}
	e.content = content
	if item.CreatorVersion>>8 != madeOnUnix { // Windows knows no modes, and may write its own separator.
		e = e.fromWindows()
	}
	if e.mode.Perm() == 0 {
		e.mode |= 0o644
	}
	if e.mode&fs.ModeSymlink != 0 {
		link, err := io.ReadAll(io.LimitReader(content, maxName+1))
		if err != nil {
			return damaged(err)
		}
		e.link = string(link)
	}
	return visit(e)
}
