package joblog

import (
	"context"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// Closed is a job whose summary is stored. A small job may have its records at hand.
type Closed struct {
	JID                 string
	submission, summary []byte
}

// Read returns the job's records, or [journal.ErrNotFound].
func (c Closed) Read(ctx context.Context, from *journal.Journal) (summary bus.Record, s Submission, err error) {
	if c.summary != nil {
		summary, err = decodeSummary(c.summary)
		if err == nil {
			err = bus.Decode(c.submission, &s)
		}
		return summary, s, err
	}
	summary, err = ReadSummary(ctx, from, c.JID)
	if err == nil {
		s, err = ReadSubmission(ctx, from, c.JID)
	}
	return summary, s, err
}
