package journal

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"slices"
	"sync"

	"github.com/google/renameio/v2"
	"github.com/nats-io/nats.go/jetstream"
)

// A lone master has no peer to tell it that its journal has lost records, and NATS drops a damaged record with all
// that follow it in its file. So the master keeps a watermark outside the streams: how much they are known to hold.
//
// The watermark is raised after each write has been synced, and before that write is acknowledged. So it is
// never above what a healthy disk holds, and a torn write that nobody was told of is not missed.

// watermarkHeader is on the leader record of a master that keeps a watermark.
const watermarkHeader = "Brine-Watermark"

// A level is how much one stream holds at least.
type level struct {
	// Last is the sequence of its last message. It shows that the stream's end is lost.
	Last uint64
	// Count is the number of its messages, or zero after a purge. It shows that some in the middle are lost.
	Count uint64
}

// levels is the content of a watermark's file, before its checksum.
type levels struct {
	Streams [2]level // In the order of [Streams].
	// Accepted says that a loss has been accepted, and that the jobs are still to be paused.
	Accepted bool
	// Earlier is the sum of the first stream's Last at all accepted losses. A loss takes the sequences back,
	// so they alone could number a later loss like an earlier one.
	Earlier uint64
}

// A LossError is the error for a journal that holds less than its watermark says.
type LossError struct {
	// Number tells this loss from the next. It is odd if the watermark is gone, and even if not.
	Number uint64
	// Missing is how many messages are gone at least. It is 0 if the watermark is gone, so that nothing can be told.
	Missing uint64
}

func (e *LossError) Error() string {
	if e.Missing == 0 {
		return "the journal's watermark is missing or damaged, and the journal may have lost writes"
	}
	return fmt.Sprintf("the journal has lost writes that were acknowledged (%d or more)", e.Missing)
}

// A watermark may be nil, and then does nothing.
type watermark struct {
	// purging is read-held during a purge, so that no count is taken meanwhile.
	purging sync.RWMutex

	mu      sync.Mutex
	file    *os.File
	levels  levels
	changed bool // Since the last count.
}

// readLevels returns zero levels for a file that is missing or damaged.
func readLevels(path string) (l levels, intact bool, err error) {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return l, false, err
	}
	if _, err := binary.Decode(data, binary.BigEndian, &l); err != nil || !bytes.Equal(data, l.encode()) {
		return levels{}, false, nil
	}
	return l, true, nil
}

// StartWatermark writes the watermark of a journal that has just been made.
func StartWatermark(path string) error { return renameio.WriteFile(path, levels{}.encode(), 0o600) }

func (l levels) encode() []byte {
	data, _ := binary.Append(nil, binary.BigEndian, l) // It has a fixed size.
	return binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

// CheckWatermark returns a [*LossError] if the journal holds less than the watermark in a file says.
func (j *Journal) CheckWatermark(ctx context.Context, path string) error {
	_, err := j.checkedLevels(ctx, path)
	return err
}

func (j *Journal) checkedLevels(ctx context.Context, path string) (levels, error) {
	noted, intact, err := readLevels(path)
	if err != nil {
		return noted, err
	}
	leader, err := checked(j.chain.GetLastMsgForSubject(ctx, prefix+leaderSubject))
	if err != nil && !errors.Is(err, ErrNotFound) {
		return noted, err
	}
	ledByFirstRelease := err == nil && leader.Header.Get(watermarkHeader) == ""
	found, err := j.currentLevels(ctx)
	if err != nil {
		return noted, err
	}
	if !intact && !ledByFirstRelease { // That release kept none.
		return noted, &LossError{Number: 2*found[0].Last + 1}
	}
	var missing uint64
	for i, has := range found {
		needs := &noted.Streams[i]
		if ledByFirstRelease { // It may have purged, and said nothing.
			needs.Count = 0
		}
		missing += max(needs.Last-min(has.Last, needs.Last), needs.Count-min(has.Count, needs.Count))
	}
	if missing > 0 {
		return noted, &LossError{Number: 2 * (noted.Earlier + noted.Streams[0].Last), Missing: missing}
	}
	return noted, nil
}

func (j *Journal) currentLevels(ctx context.Context) (found [2]level, err error) {
	for i, name := range Streams {
		stream, err := j.js.Stream(ctx, name)
		if err != nil {
			return found, fmt.Errorf("%w: %w", ErrUnavailable, err)
		}
		state := stream.CachedInfo().State
		found[i] = level{Last: state.LastSeq, Count: state.Msgs}
	}
	return found, nil
}

// KeepWatermark is [Journal.CheckWatermark], but for a loss whose number is accepted. It then has every write raise
// the watermark, until [Journal.Close]. Call it before any write.
func (j *Journal) KeepWatermark(ctx context.Context, path string, accepted uint64) error {
	noted, err := j.checkedLevels(ctx, path)
	if loss, lost := errors.AsType[*LossError](err); lost && loss.Number == accepted {
		noted = levels{Accepted: true, Earlier: noted.Earlier + noted.Streams[0].Last}
	} else if err != nil {
		return err
	}
	found, err := j.currentLevels(ctx)
	if err != nil {
		return err
	}
	for i, has := range found {
		noted.Streams[i].Last = has.Last
	}
	// It is replaced whole, so that a crash cannot leave an empty file.
	if err := renameio.WriteFile(path, noted.encode(), 0o600); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err == nil {
		j.watermark = &watermark{file: file, levels: noted, changed: true}
	}
	return err
}

// Close syncs and closes the watermark, if there is one. A failure only leaves the watermark lower.
func (j *Journal) Close(ctx context.Context) {
	if j.watermark != nil {
		_ = j.SyncWatermark(ctx)
		_ = j.watermark.file.Close()
	}
}

// LossAccepted reports whether a loss has been accepted, and [Journal.LossHandled] has not been called since.
func (j *Journal) LossAccepted() bool {
	w := j.watermark
	if w == nil {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.levels.Accepted
}

// LossHandled notes that all that follows from an accepted loss is stored.
func (j *Journal) LossHandled() error {
	return j.watermark.update(func(l *levels) (mustSync bool) {
		l.Accepted = false
		return true
	})
}

// SyncWatermark counts the messages, and syncs the watermark. Until then a power loss may leave the watermark lower.
func (j *Journal) SyncWatermark(ctx context.Context) error {
	w := j.watermark
	if w == nil {
		return nil
	}
	w.purging.Lock()
	defer w.purging.Unlock()
	w.mu.Lock()
	changed := w.changed
	w.changed = false
	w.mu.Unlock()
	if !changed {
		return nil
	}
	found, err := j.currentLevels(ctx)
	return errors.Join(err, w.update(func(l *levels) (mustSync bool) {
		if err != nil {
			w.changed = true
			return false
		}
		for i, has := range found {
			noted := &l.Streams[i]
			unacknowledged := has.Last - min(noted.Last, has.Last)
			noted.Count = has.Count - min(unacknowledged, has.Count)
		}
		return true
	}))
}

// update changes the levels, and writes them in place. They fit in a sector, so a power loss cannot tear them.
func (w *watermark) update(change func(*levels) (mustSync bool)) error {
	w.mu.Lock()
	mustSync := change(&w.levels)
	_, err := w.file.WriteAt(w.levels.encode(), 0)
	w.mu.Unlock()
	if err == nil && mustSync {
		return w.file.Sync()
	}
	return err
}

// raise notes that a stream has synced a message.
func (w *watermark) raise(ack *jetstream.PubAck) error {
	if w == nil {
		return nil
	}
	return w.update(func(l *levels) (mustSync bool) {
		stream := &l.Streams[slices.Index(Streams, ack.Stream)]
		stream.Last = max(stream.Last, ack.Sequence)
		w.changed = true
		return false
	})
}

// during runs a purge of a stream, whose count is unknown from then until the next [Journal.SyncWatermark].
func (w *watermark) during(name string, purge func() error) error {
	if w == nil {
		return purge()
	}
	w.purging.RLock()
	defer w.purging.RUnlock()
	err := w.update(func(l *levels) (mustSync bool) {
		stream := &l.Streams[slices.Index(Streams, name)]
		mustSync = stream.Count > 0
		stream.Count = 0
		w.changed = true
		return mustSync
	})
	if err != nil {
		return err
	}
	return purge()
}
