package leader

import (
	"context"
	"errors"
	"hash/crc32"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// NATS counts bytes only for a whole stream. So the leader reads each record of the audit trail once, and adds them up.

const (
	// trailSizesChunk spares the next leader that reading. No backup restores it, since it has positions.
	trailSizesChunk = "audit.sizes"
	// saveSizesAfter is how many records a new leader may have to read again.
	saveSizesAfter = 1000
	// recordOverhead is what the store takes for a record of the trail, beside its data.
	recordOverhead = 128
	// stretchesPerBudget sets how much of the trail goes at once.
	stretchesPerBudget = 32
)

// trailSizes are the stretches of the audit trail, oldest first.
type trailSizes struct {
	Stretches []stretch `json:"stretches"`
	// Next is the position from which to read on.
	Next     uint64          `json:"next"`
	Timeline access.Timeline `json:"timeline"`
	// Last and LastSum are the position and the checksum of the last record that was read.
	Last    uint64 `json:"last"`
	LastSum uint32 `json:"last_sum"`
	unsaved int
}

// A stretch is some records of one day.
type stretch struct {
	Subject string `json:"subject"`
	End     uint64 `json:"end"`
	Bytes   int64  `json:"bytes"`
}

func (t *trailSizes) total() (bytes int64) {
	for _, s := range t.Stretches {
		bytes += s.Bytes
	}
	return bytes
}

func (t *trailSizes) add(record journal.Record, mostBytes int64) {
	n := len(t.Stretches)
	if n == 0 || t.Stretches[n-1].Subject != record.Subject || t.Stretches[n-1].Bytes >= mostBytes {
		t.Stretches = append(t.Stretches, stretch{Subject: record.Subject})
	}
	last := &t.Stretches[len(t.Stretches)-1]
	last.End = record.Next
	last.Bytes += int64(len(record.Data)) + recordOverhead
	t.Next = record.Next
	t.Timeline.Add(record)
	t.Last = record.First
	t.LastSum = crc32.ChecksumIEEE(record.Data)
	t.unsaved++
}

// loadTrail returns what the last leader has measured.
func (s *sweeper) loadTrail(ctx context.Context) (*trailSizes, error) {
	data, err := s.journal.Chunk(ctx, trailSizesChunk)
	if err != nil && !errors.Is(err, journal.ErrNotFound) {
		return nil, err
	}
	trail := new(trailSizes)
	_ = bus.Decode(data, trail) // With none, it begins at the start.
	for record, err := range s.journal.Read(ctx, access.AuditSubjects, trail.Last) {
		if err != nil {
			return nil, err
		}
		if record.First == trail.Last && crc32.ChecksumIEEE(record.Data) == trail.LastSum {
			return trail, nil
		}
		break
	}
	// A journal that has lost its end uses those positions again, for later entries.
	trail.Timeline = access.Timeline{From: trail.Next}
	return trail, nil
}

// currentTimeline is empty until the trail has been measured.
func (s *sweeper) currentTimeline() access.Timeline {
	if timeline := s.timeline.Load(); timeline != nil {
		return *timeline
	}
	return access.Timeline{}
}

func (s *sweeper) measureTrail(ctx context.Context) error {
	if s.trail == nil {
		trail, err := s.loadTrail(ctx)
		if err != nil {
			return err
		}
		s.trail = trail
	}
	for record, err := range s.journal.Read(ctx, access.AuditSubjects, s.trail.Next) {
		if err != nil {
			return err
		}
		s.trail.add(record, s.keep.AuditBytes/stretchesPerBudget)
	}
	s.timeline.Store(new(s.trail.Timeline.Clone()))
	return nil
}

// sweepAudit drops the days of the audit trail that are too old, and then the oldest entries while it is too large.
func (s *sweeper) sweepAudit(ctx context.Context) error {
	if err := s.measureTrail(ctx); err != nil {
		return err
	}
	firstKept := access.AuditSubject(time.Now().Add(-s.keep.Audit))
	for len(s.trail.Stretches) > 0 {
		oldest := s.trail.Stretches[0]
		isDue := oldest.Subject < firstKept
		if !isDue && s.trail.total() <= s.keep.AuditBytes {
			break
		}
		if err := s.journal.PurgeBefore(ctx, oldest.Subject, min(oldest.End, s.journal.End())); err != nil {
			return err
		}
		s.trail.Stretches = s.trail.Stretches[1:]
		s.trail.unsaved = saveSizesAfter
		if !isDue {
			s.warn("audit", "audit entries are dropped before keep_audit_seconds; raise keep_audit_bytes")
		}
	}
	if s.trail.unsaved < saveSizesAfter {
		return nil
	}
	s.trail.unsaved = 0
	return s.journal.PutChunk(ctx, trailSizesChunk, wire.Encode(s.trail))
}
