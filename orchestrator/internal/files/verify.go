package files

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/journal"
)

var errContent = errors.New("its content does not match its SHA-256")

// checkContent returns [journal.ErrNotFound] if a chunk of a file is missing, and errContent if one is wrong.
func checkContent(ctx context.Context, j *journal.Journal, file bus.File) error {
	hash := sha256.New()
	var size int64
	for number := range file.Chunks() {
		data, err := j.Chunk(ctx, journal.ChunkName(Owner, file.SHA256, number))
		if err != nil {
			return err
		}
		hash.Write(data)
		size += int64(len(data))
	}
	if hex.EncodeToString(hash.Sum(nil)) != file.SHA256 || size != file.Size {
		return errContent
	}
	return nil
}

// Verify checks every file that was stored whole, and counts them. Those that are in use must be among them.
func Verify(ctx context.Context, j *journal.Journal, inUse map[string]bool) (count int, faults []error) {
	missing := maps.Clone(inUse)
	for record, err := range j.Chunks(ctx, labelName("*")) {
		var l label
		if err == nil {
			err = bus.Decode(record.Data, &l)
		}
		if err == nil && l.Whole {
			count++
			delete(missing, l.SHA256)
			err = checkContent(ctx, j, l.File)
		}
		if err != nil {
			faults = append(faults, fmt.Errorf("file %s: %w", l.SHA256, err))
		}
	}
	for _, digest := range slices.Sorted(maps.Keys(missing)) {
		faults = append(faults, fmt.Errorf("file %s: it is missing, and a job or a runbook needs it", digest))
	}
	return count, faults
}

// DropDamaged drops the files that were stored whole and no longer are. An upload would otherwise pass over them.
func (s *Store) DropDamaged(ctx context.Context) error {
	for record, err := range s.journal.Chunks(ctx, labelName("*")) {
		var l label
		if err == nil {
			err = bus.Decode(record.Data, &l)
		}
		if err == nil && l.Whole {
			err = checkContent(ctx, s.journal, l.File)
		}
		if errors.Is(err, journal.ErrNotFound) || errors.Is(err, errContent) {
			err = s.journal.PurgeChunks(ctx, journal.ChunkFilter(Owner, l.SHA256))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
