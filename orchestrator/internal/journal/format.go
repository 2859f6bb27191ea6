package journal

import (
	"context"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"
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
