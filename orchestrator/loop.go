package orchestrator

import (
	"context"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/election"
)

// inboxSize also bounds a turn. Behind the inbox, reports wait in their taps.
const inboxSize = 2048

const maxLaunchers = 16

// loop decides, stores and acts, in turns. What arrives while one turn is
// being stored makes up the next, so the busier it is the less each input costs.
func (t *term) loop(ctx context.Context) error {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-timer.C:
		case input := <-t.inbox:
			input(time.Now())
		}
		for range len(t.inbox) {
			(<-t.inbox)(time.Now())
		}
		wake, err := t.step(ctx)
		if err != nil {
			return err
		}
		if timer.Stop(); !wake.IsZero() {
			timer.Reset(time.Until(wake))
		}
	}
}

// step ends a turn and carries it out, and returns when the next is due.
func (t *term) step(ctx context.Context) (wake time.Time, err error) {
	decided, chores := t.state.Step(time.Now())
	began := time.Now()
	if err := t.journal.Raise(ctx, decided.Format); err != nil {
		return wake, err
	}
	if err := t.journal.Commit(ctx, decided.Writes); err != nil {
		return wake, err
	}
	t.api.Stored(decided.Writes)
	t.monitor.Stored(ctx, decided, time.Since(began))
	// Whatever starts or ends anything has just passed the fence. The lease covers the rest, such as replies.
	if err := t.election.Holds(time.Now()); err != nil {
		return wake, err
	}
	return chores.WakeAt, t.act(ctx, decided, chores)
}

// act carries out a turn that is stored.
func (t *term) act(ctx context.Context, decided effects.Turn, chores jobs.Chores) error {
	if len(decided.Access) > 0 {
		t.broker.SetKeys(decided.Access, false)
		t.election.Announce(func(self *election.Heartbeat) { self.Keys++ })
	}
	for _, jid := range chores.Opened {
		tap, err := t.tap(ctx, bus.Route{Kinds: reportKinds, JID: jid})
		if err != nil {
			return err
		}
		t.taps[jid] = tap
	}
	// A send fails only with the connection. The channel then has every job resync.
	for _, send := range decided.Sends {
		t.note(t.link.Send(send.Subject, send.Message))
	}
	for _, waiter := range t.waiters {
		close(waiter)
	}
	for _, event := range decided.Events {
		t.note(t.channel.Emit(event.Owner, event.Event))
		t.logEvent(event.Event)
	}
	for _, jid := range chores.Closed {
		t.taps[jid].Release()
		delete(t.taps, jid)
		t.log.Debug().Str("jid", jid).Msg("job closed")
	}
	for _, report := range chores.Fetch {
		t.fetcher.add(report)
	}
	for _, report := range chores.Revive {
		offer(t.revivals, report)
	}
	for _, request := range chores.Serve {
		t.fileRequests.add(request)
	}
	t.waiters = nil
	if len(chores.Launch) > 0 {
		t.tasks.Go(func() { t.launch(ctx, chores.Launch) })
	}
	return nil
}

// launch plans steps beside the loop, and in order. What waits here is bounded as the board's workflows are.
func (t *term) launch(ctx context.Context, launches []jobs.Launch) {
	for _, l := range launches {
		select {
		case t.launchers <- struct{}{}:
			t.api.Launch(ctx, l)
			<-t.launchers
		case <-ctx.Done():
			return
		}
	}
}

// offer queues an item, and reports whether it fitted. If not, its minion repeats it.
func offer[T any](queue chan<- T, item T) bool {
	select {
	case queue <- item:
		return true
	default:
		return false
	}
}

func (t *term) note(err error) {
	if err != nil {
		t.log.Debug().Err(err).Msg("message not sent")
	}
}

func (t *term) logEvent(e bus.Event) {
	var key bus.MinionData
	var end bus.StatusData
	if jid, topic := e.Job(); topic == bus.TopicDone && bus.Decode(e.Data, &end) == nil {
		t.log.Info().Str("jid", jid).Str("status", string(end.Status)).Str("reason", end.Reason).Msg("job ended")
	} else if e.Tag == "salt/auth" && bus.Decode(e.Data, &key) == nil {
		t.log.Info().Str("id", key.ID).Str("act", key.Act).Str("fingerprint", key.Fingerprint).Msg("key changed")
	}
}

// post has the loop run input. It waits for room, which slows the sender down.
func (t *term) post(ctx context.Context, input func(now time.Time)) {
	select {
	case t.inbox <- input:
	case <-ctx.Done():
	}
}

// Do implements [api.Loop].
func (t *term) Do(ctx context.Context, f func(time.Time, *core.Core) error) error {
	return t.await(ctx, f, func(done chan struct{}) { t.waiters = append(t.waiters, done) })
}

// Peek implements [api.Loop].
func (t *term) Peek(ctx context.Context, f func(time.Time, *core.Core) error) error {
	return t.await(ctx, f, func(done chan struct{}) { close(done) })
}

func (t *term) await(ctx context.Context, f func(time.Time, *core.Core) error, then func(done chan struct{})) error {
	var err error
	done := make(chan struct{})
	t.post(ctx, func(now time.Time) {
		if err = ctx.Err(); err == nil { // What its caller has given up on must not happen later.
			err = f(now, t.state)
		}
		then(done)
	})
	select {
	case <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
