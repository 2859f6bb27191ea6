package access

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/journal"
)

const (
	// spanBytes is how much of the trail a new span takes in.
	spanBytes = 32 << 10
	maxSpans  = 256
)

// A Timeline says how late the entries are in each span of the audit trail, so that a reader can pass over old ones.
// A search by bisection would lose entries, since a clock may go back and each leader has its own.
type Timeline struct {
	// From is the position at which the first span begins. Each other span begins where the one before it ends.
	From  uint64 `json:"from"`
	Spans []span `json:"spans"`
}

type span struct {
	End uint64 `json:"end"`
	// Latest is the time of its latest entry, in seconds since 1970.
	Latest int64 `json:"latest"`
	Bytes  int   `json:"bytes"`
}

// Add takes the trail's next record.
func (t *Timeline) Add(record journal.Record) {
	if len(t.Spans) == 0 || t.Spans[len(t.Spans)-1].Bytes >= spanBytes {
		t.makeRoom()
		t.Spans = append(t.Spans, span{})
	}
	last := &t.Spans[len(t.Spans)-1]
	*last = last.join(span{End: record.Next, Latest: latestIn(record.Data), Bytes: len(record.Data)})
}

// makeRoom joins the two spans that are shortest beside what follows them, since a reader of one reads all that too.
func (t *Timeline) makeRoom() {
	if len(t.Spans) < maxSpans {
		return
	}
	var best, following int
	leastShare := math.Inf(1)
	for i := len(t.Spans) - 3; i >= 0; i-- {
		following += t.Spans[i+2].Bytes
		share := float64(t.Spans[i].Bytes+t.Spans[i+1].Bytes) / float64(following)
		if share < leastShare {
			best = i
			leastShare = share
		}
	}
	t.Spans = slices.Replace(t.Spans, best, best+2, t.Spans[best].join(t.Spans[best+1]))
}

func (s span) join(next span) span {
	return span{End: next.End, Latest: max(s.Latest, next.Latest), Bytes: s.Bytes + next.Bytes}
}

// latestIn takes an entry that cannot be read for one of the far future, so that no reader passes over the damage.
func latestIn(record []byte) (latest int64) {
	for line := range bytes.Lines(record) {
		var entry struct {
			Time bus.Time `json:"time"`
		}
		if json.Unmarshal(line, &entry) != nil {
			return math.MaxInt64
		}
		latest = max(latest, entry.Time.Unix())
	}
	return latest
}

// Skip moves a position on, past records that are certain to have only entries from before a time.
func (t Timeline) Skip(position uint64, oldest time.Time) uint64 {
	if position < t.From {
		return position
	}
	for _, s := range t.Spans {
		if s.End > position && s.Latest >= oldest.Unix() {
			break
		}
		position = max(position, s.End)
	}
	return position
}

// Clone returns a copy that later records leave as it is.
func (t Timeline) Clone() Timeline { return Timeline{From: t.From, Spans: slices.Clone(t.Spans)} }
