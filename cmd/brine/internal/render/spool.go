package render

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"math"
	"os"
	"sync"

	"github.com/brine/brine/bus/bigjson"
)

// maxSpooled bounds a spool's file. Later returns are held in memory.
const maxSpooled = 4 << 30

// stubPrefix is random, so that no minion can forge a stub.
var stubPrefix = sync.OnceValue(rand.Text)

// A spool keeps the long texts of large returns in a file that has no name. In a return, a *stub* takes the place of
// each: stubPrefix and the text's hash, so that equal returns stay equal. A return is rendered with its stubs, and
// those are expanded on the way out.
//
// The zero value is ready. One goroutine may take returns while others read.
type spool struct {
	file  *os.File
	size  int64
	texts sync.Map // Of *io.SectionReader, by stub.
}

// take returns a return with stubs, or nil if the return is better held in memory.
func (s *spool) take(download func(io.Writer) error) (json.RawMessage, error) {
	if s.size > maxSpooled || s.open() != nil {
		return nil, nil //nolint:nilerr // Memory will do.
	}
	var checker bigjson.Checker
	err := download(io.MultiWriter(io.NewOffsetWriter(s.file, s.size), &checker))
	if fault, ok := errors.AsType[*os.PathError](err); ok && fault.Path == s.file.Name() {
		return nil, s.file.Truncate(s.size) // The disk is full.
	}
	if err != nil || !checker.Tame() {
		return nil, err
	}
	start := s.size
	section := func(from, to int64) *io.SectionReader { return io.NewSectionReader(s.file, start+from, to-from) }
	var stubbed []byte
	var done int64
	for _, span := range checker.Long {
		between, err := io.ReadAll(section(done, span.From))
		if err != nil {
			return nil, err
		}
		stub, err := s.add(section(span.From, span.To))
		if err != nil {
			return nil, err
		}
		stubbed = append(append(stubbed, between...), stub...)
		done = span.To
		s.size = start + done
	}
	rest, err := io.ReadAll(section(done, checker.Size))
	return append(stubbed, rest...), err
}

func (s *spool) open() error {
	if s.file != nil {
		return nil
	}
	file, err := os.CreateTemp("", "brine-returns-")
	if err != nil {
		return err
	}
	if err := os.Remove(file.Name()); err != nil {
		return errors.Join(err, file.Close())
	}
	s.file = file
	return nil
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close() // Nothing more is read.
	}
}

func (s *spool) add(content *io.SectionReader) (stub string, err error) {
	sum := sha256.New()
	if _, err := io.Copy(sum, content); err != nil {
		return "", err
	}
	stub = stubPrefix() + hex.EncodeToString(sum.Sum(nil))
	s.texts.Store(stub, content)
	return stub, nil
}

// content returns what a stub stands for, as it is between its quotes in JSON, or nil for any other text.
func (s *spool) content(stub string) io.Reader {
	found, isStub := s.texts.Load(stub)
	if !isStub {
		return nil
	}
	return io.NewSectionReader(found.(*io.SectionReader).Outer())
}

// length is that of a text, or of the text for which it is a stub.
func (s *spool) length(text string) (length int64) {
	content := s.content(text)
	if content == nil {
		return int64(len(text))
	}
	err := eachText(content, func(part string) error {
		length += int64(len(part))
		return nil
	})
	if err != nil {
		return math.MaxInt64
	}
	return length
}
