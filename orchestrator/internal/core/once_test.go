package core

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// turnLoop steps a core once for each function, and stores only so many of the turn's writes.
type turnLoop struct {
	core    *Core
	now     time.Time
	journal simJournal
	stores  int
}

func (l *turnLoop) Do(_ context.Context, f func(time.Time, *Core) error) error {
	err := f(l.now, l.core)
	writes := l.core.Step(l.now).Writes
	l.journal = append(l.journal, writes[:min(l.stores, len(writes))]...)
	return err
}

func (l *turnLoop) Peek(ctx context.Context, f func(time.Time, *Core) error) error {
	return l.Do(ctx, f)
}

func (l *turnLoop) restart(t *testing.T) {
	opts := roomy()
	opts.Seal = func(values map[string]string) []byte { return wire.Encode(values) }
	opts.Unseal = func(sealed []byte) (values map[string]string, err error) {
		err = json.Unmarshal(sealed, &values)
		return values, err
	}
	l.core = recoverWith(t, l.now, l.journal, opts, allPresent{})
	l.stores = math.MaxInt
}

func (l *turnLoop) drain(t *testing.T, id string) (calls int, reply string, err error) {
	by := Caller{User: access.Admin, Verb: bus.VerbQueueDrain, RequestID: id}
	reply, err = Once(t.Context(), l, by, func(now time.Time, c *Core) (string, error) {
		calls++
		c.Queue.Drain(now, by.Name, true)
		c.Audit(now, by, bus.AuditEntry{})
		return "drained", nil
	})
	return calls, reply, err
}

func TestResendAfterAnyPrefixOfItsTurnNeitherActsTwiceNorLies(t *testing.T) {
	var got []string
	for stored := range 5 {
		l := &turnLoop{now: epoch}
		l.restart(t)
		l.stores = stored
		_, _, _ = l.drain(t, "id") // Its reply is lost.
		l.restart(t)
		calls, reply, err := l.drain(t, "id")
		got = append(got, fmt.Sprintf("%d %s%s %t", calls, reply, wire.CodeOf(err), l.core.Queue.State().Drained))
	}
	want := []string{"1 drained true", "0 uncertain false", "0 uncertain false", "0 uncertain true", "0 drained true"}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestReceiptIsKeptForItsTimeAndThenPurged(t *testing.T) {
	l := &turnLoop{now: epoch.Add(bus.ResendTime - time.Second)}
	l.restart(t)
	for i, want := range []int{1, 0, 0, 1} { // The third turn ends by dropping it.
		if calls, _, err := l.drain(t, "id"); calls != want || err != nil {
			t.Fatalf("time %d: %d calls, %v", i, calls, err)
		}
		l.now = l.now.Add(bus.ResendTime)
	}
	if outdated := l.core.Outdated.Sorted(); len(outdated) != 1 {
		t.Errorf("these are to be purged: %v", outdated)
	}
}
