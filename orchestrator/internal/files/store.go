// Package files keeps the files that jobs send to minions, in the journal and by their SHA-256.
//
// A file is copied in before its job is accepted. So every minion gets the same
// bytes, from whichever master leads, however the original changes meanwhile.
package files

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// Owner is the first token in the name of all that a store keeps.
const Owner = "file"

const (
	// leastKept is how long a file that no job needs is safe, so that its job can be submitted.
	leastKept = time.Hour
	// checkEvery is how many chunks of an upload may pass without a check that the rest has room.
	checkEvery = 64
	// renewAfter is the age at which an upload renews its label. Each chunk reads the label, and NATS pins a block
	// of 4 MiB in memory for 10 s if it is read while it is being filled. So few blocks should have a label.
	renewAfter = time.Minute
)

// Options are a store's settings.
type Options struct {
	// Roots are the folders in which a brine:// path is looked for.
	Roots []string
	// Budget is the room for jobs and files. One file may take half of it.
	Budget int64
	// Room says why so many more bytes cannot be stored, if they cannot.
	Room func(size int64) error
}

// A Store is safe for concurrent use.
type Store struct {
	Options
	life    context.Context
	journal *journal.Journal
	flights singleflight.Group
	slots   chan struct{} // Limits how many requests are prepared at once.
	// labels keeps a file from being dropped between the reading and the renewal of its label.
	labels  sync.Mutex
	chunks  *chunkCache
	uploads *uploads
}

// New returns a store whose background work ends with the context.
func New(life context.Context, j *journal.Journal, opts Options) *Store {
	return &Store{
		Options: opts,
		life:    life,
		journal: j,
		slots:   make(chan struct{}, maxPreparing),
		chunks:  newChunkCache(j.Chunk),
		uploads: newUploads(),
	}
}

// A label is stored beside a file's chunks, before the first of them.
type label struct {
	bus.File
	// Whole says that all the chunks are there, and have been checked.
	Whole bool      `json:"whole"`
	Used  time.Time `json:"used"`
}

func labelName(digest string) string { return Owner + "." + digest + ".label" }

func (s *Store) label(ctx context.Context, digest string) (l label, err error) {
	data, err := s.journal.Chunk(ctx, labelName(digest))
	if err == nil {
		err = bus.Decode(data, &l)
	}
	return l, err
}

// touch passes a file's label to change, and then renews the label. A file with no label gets a blank one.
func (s *Store) touch(ctx context.Context, digest string, change func(*label) error) (label, error) {
	s.labels.Lock()
	defer s.labels.Unlock()
	l, err := s.label(ctx, digest)
	if err == nil || errors.Is(err, journal.ErrNotFound) {
		err = change(&l)
	}
	if err != nil {
		return l, err
	}
	l.Used = time.Now().UTC()
	return l, s.journal.PutChunk(ctx, labelName(digest), wire.Encode(l))
}

// begin makes room for the rest of a file, unless it is whole already.
func (s *Store) begin(ctx context.Context, file bus.File, stored int64) (whole bool, err error) {
	l, err := s.touch(ctx, file.SHA256, func(l *label) error {
		if l.Whole {
			return nil
		}
		if file.Size > s.Budget/2 {
			return wire.Refuse(bus.CodeInvalid,
				"a file of %d MiB is more than half of the master's keep_jobs_bytes; raise that", file.Size>>20)
		}
		if err := s.checkRoom(file, stored); err != nil {
			return err
		}
		l.File = file
		return nil
	})
	return l.Whole, err
}

func (s *Store) checkRoom(file bus.File, stored int64) error {
	if err := s.Room(file.Size - stored); err != nil {
		return wire.Refuse(bus.CodeUnavailable, "a file of %d MiB cannot be stored: %v", file.Size>>20, err)
	}
	return nil
}

// Put stores one chunk of an upload, or reports that the file is whole and needs none.
func (s *Store) Put(ctx context.Context, file bus.File, number int, data []byte) (whole bool, err error) {
	l, err := s.label(ctx, file.SHA256)
	whole = l.Whole
	stored := int64(number) * bus.ChunkSize
	isDue := number%checkEvery == 0
	isFresh := !l.Whole && l.File == file && time.Since(l.Used) < renewAfter
	switch {
	case isDue && isFresh:
		err = s.checkRoom(file, stored)
	case isDue, errors.Is(err, journal.ErrNotFound):
		whole, err = s.begin(ctx, file, stored)
	}
	if whole || err != nil || len(data) == 0 {
		return whole, err
	}
	return false, s.journal.PutChunk(ctx, journal.ChunkName(Owner, file.SHA256, number), data)
}

// Chunk returns one chunk of a file that a job has, or [journal.ErrNotFound]. The caller must not change it.
func (s *Store) Chunk(ctx context.Context, file bus.File, number int) ([]byte, error) {
	return s.chunks.get(ctx, journal.ChunkName(Owner, file.SHA256, number))
}

// Find returns the size of a file that is whole.
func (s *Store) Find(ctx context.Context, digest string) (bus.File, error) {
	return s.seal(ctx, digest)
}

// Read returns all of an upload, unless it is larger than most.
func (s *Store) Read(ctx context.Context, digest string, most int64) (content []byte, err error) {
	file, err := s.seal(ctx, digest)
	if err == nil && file.Size > most {
		err = wire.Refuse(bus.CodeInvalid, "the upload is larger than %d MiB; send less", most>>20)
	}
	for number := 0; number < file.Chunks() && err == nil; number++ {
		var chunk []byte
		chunk, err = s.Chunk(ctx, file, number)
		content = append(content, chunk...)
	}
	return content, err
}

// seal checks what is stored of a file against its SHA-256, once, and renews its label.
func (s *Store) seal(ctx context.Context, digest string) (bus.File, error) {
	damaged := wire.Refuse(bus.CodeInvalid, "the master does not have all of the file with SHA-256 %s, "+
		"or it changed as it was read; give it again", digest)
	l, err := s.touch(ctx, digest, func(l *label) error {
		if l.SHA256 == "" {
			return damaged
		}
		return nil
	})
	if err != nil || l.Whole {
		return l.File, err
	}
	err = checkContent(ctx, s.journal, l.File)
	switch {
	case errors.Is(err, journal.ErrNotFound):
		return l.File, damaged
	case errors.Is(err, errContent): // The next upload would otherwise find nothing missing.
		return l.File, cmp.Or(s.journal.PurgeChunks(ctx, journal.ChunkFilter(Owner, digest)), damaged)
	case err != nil:
		return l.File, err
	}
	_, err = s.touch(ctx, digest, func(sealed *label) error {
		sealed.File = l.File
		sealed.Whole = true
		return nil
	})
	return l.File, err
}

// Keep renews the files of an earlier job, so that a new job can use them.
func (s *Store) Keep(ctx context.Context, files map[string]bus.File) error {
	for source, file := range files {
		_, err := s.touch(ctx, file.SHA256, func(l *label) error {
			if !l.Whole {
				return wire.Refuse(bus.CodeInvalid,
					"the master no longer has the job's copy of %s; start a new job with `brine run`", source)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// A sizeCheck reports whether the journal is beyond its budget.
type sizeCheck = func(context.Context) (bool, error)

// Sweep drops the files that are not in use, and were last used before the cutoff or take room that jobs need.
func (s *Store) Sweep(ctx context.Context, cutoff time.Time, inUse map[string]bool, tooLarge sizeCheck) error {
	for record, err := range s.journal.Chunks(ctx, labelName("*")) { // The least recently used come first.
		var l label
		if err == nil {
			err = bus.Decode(record.Data, &l)
		}
		if err == nil && !inUse[l.SHA256] && time.Since(l.Used) > leastKept {
			err = s.drop(ctx, l, cutoff, tooLarge)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) drop(ctx context.Context, l label, cutoff time.Time, tooLarge sizeCheck) error {
	if l.Whole && l.Used.After(cutoff) {
		if needsRoom, err := tooLarge(ctx); !needsRoom {
			return err
		}
	}
	s.labels.Lock()
	defer s.labels.Unlock()
	if current, err := s.label(ctx, l.SHA256); err != nil || !current.Used.Equal(l.Used) {
		return err
	}
	return s.journal.PurgeChunks(ctx, journal.ChunkFilter(Owner, l.SHA256))
}
