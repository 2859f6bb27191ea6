package leader

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/broker"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/journal"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A directLoop steps a core and stores its turn in a real journal, once for each function.
type directLoop struct {
	core    *core.Core
	journal *journal.Journal
}

func newDirectLoop(t *testing.T) directLoop {
	pem, err := broker.NewSecret()
	must(t, err)
	secret, err := broker.ParseSecret(pem)
	must(t, err)
	b, err := broker.Start(t.Context(), broker.Config{Listen: "127.0.0.1:0", StoreDir: t.TempDir(), Secret: secret})
	must(t, err)
	t.Cleanup(b.Stop)
	store, err := b.DialStore(t.Context())
	must(t, err)
	j, err := journal.Open(t.Context(), store, 1)
	must(t, err)
	must(t, j.TakeOver(t.Context(), func(string) (string, error) { return "master", nil }))
	opts := core.Options{Fleet: fleet.Options{AutoAccept: true, Connected: b.Connected, Masters: b.Masters}}
	c, err := core.Recover(t.Context(), time.Now(), j, opts)
	must(t, err)
	return directLoop{c, j}
}

func (l directLoop) Do(ctx context.Context, f func(time.Time, *core.Core) error) error {
	err := f(time.Now(), l.core)
	return errors.Join(err, l.journal.Commit(ctx, l.core.Step(time.Now()).Writes))
}

func (l directLoop) Peek(ctx context.Context, f func(time.Time, *core.Core) error) error {
	return l.Do(ctx, f)
}

func TestDeletedKeysAndDeadTokensArePurgedFromTheJournal(t *testing.T) {
	l := newDirectLoop(t)
	change := func(f func(time.Time)) {
		must(t, l.Do(t.Context(), func(now time.Time, _ *core.Core) error {
			f(now)
			return nil
		}))
	}
	change(func(now time.Time) {
		for _, id := range []string{"gone", "back", "kept"} {
			l.core.Fleet.Enrol(now, fleet.Way{}, "key of "+id, bus.Enrolment{ID: id})
		}
		must(t, l.core.Fleet.AddToken(now, "secret", now.Add(time.Minute), 1, bus.TokenTerms{}))
	})
	change(func(now time.Time) {
		l.core.Fleet.Expel(now, "gone")
		l.core.Fleet.Expel(now, "back")
	})
	s := &sweeper{keep: Retention{Jobs: time.Hour}, loop: l, journal: l.journal}
	s.allAreCurrent = func() bool { return true }
	now := time.Now().Add(2 * time.Hour)
	expectAfterSweep := func(want string) {
		t.Helper()
		now = now.Add(keySweepInterval)
		must(t, s.sweepKeys(t.Context(), now))
		subjects, err := l.journal.Subjects(t.Context(), fleet.KeySubjects)
		must(t, err)
		if got := strings.ReplaceAll(strings.Join(subjects, " "), "fleet.keys.", ""); got != want {
			t.Errorf("these have records: %s\nwant: %s", got, want)
		}
	}
	expectAfterSweep("back gone kept")
	expectAfterSweep("back gone kept") // The followers get their time to read the deletions.
	change(func(now time.Time) { l.core.Fleet.Enrol(now, fleet.Way{}, "a new key", bus.Enrolment{ID: "back"}) })
	expectAfterSweep("back kept")
	if all, err := l.journal.Subjects(t.Context(), fleet.Subjects); err != nil || len(all) != 2 {
		t.Errorf("the journal has %v (%v)", all, err)
	}
}
