package journal

import (
	"context"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// A journal's format is that of its leader record, which every release reads before it leads.
// It rises only with the first record that needs it, so that until then a master can be downgraded.
const (
	// FirstFormat is what every release reads.
	FirstFormat = 1
	// Format is the latest that this release reads.
	Format = 2
)

func formatOf(m *jetstream.RawStreamMsg) int {
	format, _ := strconv.Atoi(m.Header.Get(formatHeader)) // No release reads 0.
	return format
}

// leader returns the chain's last writer and its format, or [ErrNotFound] with those of a new journal.
func (j *Journal) leader(ctx context.Context) (name string, format int, err error) {
	m, err := checked(j.chain.GetLastMsgForSubject(ctx, prefix+leaderSubject))
	if err != nil {
		return "", FirstFormat, err
	}
	return string(m.Data), formatOf(m), nil
}

// StoredFormat returns the format that a master must read in order to lead.
func (j *Journal) StoredFormat(ctx context.Context) (int, error) {
	_, format, err := j.leader(ctx)
	return format, err
}

// Raise keeps every release that does not read a format from leading, for good. It fails as [Journal.Commit] does.
func (j *Journal) Raise(ctx context.Context, format int) error {
	if format <= j.format {
		return nil
	}
	name, _, err := j.leader(ctx)
	if err != nil {
		return err
	}
	j.format = format
	return j.Commit(ctx, []Write{Leader(name)})
}

// A Feature is something that a master would misread unless it reads a format.
// The zero value is nothing of the kind.
type Feature struct {
	// Use says where the user has asked for it, as in "the job has a slot_deadline".
	Use    string
	Format int
}

// Later returns whichever of two features needs the later format, or else f.
func (f Feature) Later(other Feature) Feature {
	if other.Format > f.Format {
		return other
	}
	return f
}

// A Gate keeps a feature out of the journal until every master can read it.
type Gate struct {
	Journal *Journal
	// Behind says which masters may not read a format, if any.
	Behind func(format int) error
}

// Check refuses a feature that some master would misread.
// If it does not, the turn that stores the feature must raise the journal to the feature's format.
func (g Gate) Check(ctx context.Context, f Feature) error {
	if f.Format <= FirstFormat {
		return nil
	}
	behind := g.Behind(f.Format)
	if behind == nil {
		return nil
	}
	// If the journal has that format, all masters have said before that they read it, and no older one can lead.
	stored, err := g.Journal.StoredFormat(ctx)
	if err != nil || stored >= f.Format {
		return err
	}
	const text = "%s, which an older master would misread, and %v"
	return wire.Refuse(bus.CodeUnavailable, text, f.Use, behind)
}
