package leader

import (
	"testing"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/wire"
)

func TestNextLeaderKeepsOnlyATimelineOfItsOwnJournal(t *testing.T) {
	measured := func(l directLoop) *sweeper {
		s := &sweeper{keep: Retention{AuditBytes: 1 << 20}, journal: l.journal}
		must(t, s.measureTrail(t.Context()))
		return s
	}
	withEntryAt := func(at time.Time) directLoop {
		l := newDirectLoop(t)
		must(t, l.journal.Commit(t.Context(), access.AuditWrites(at, []bus.AuditEntry{{Time: bus.Time{Time: at}}})))
		return l
	}
	now := time.Now()
	own := withEntryAt(now.Add(-time.Hour))
	other := withEntryAt(now.Add(time.Hour))
	saved := wire.Encode(measured(own).trail)
	for l, want := range map[directLoop]uint64{own: own.journal.End(), other: 0} {
		must(t, l.journal.PutChunk(t.Context(), trailSizesChunk, saved))
		if got := measured(l).currentTimeline().Skip(0, now); got != want {
			t.Errorf("a reader starts at %d, want %d", got, want)
		}
	}
}
