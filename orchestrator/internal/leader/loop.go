package leader

import (
	"context"
	"slices"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/election"
	"github.com/brine/brine/orchestrator/internal/journal"
)

const (
	// inboxSize also bounds a turn. Behind the inbox, reports wait in their taps.
	inboxSize = 2048
	// maxPlanners is how many steps and firings are planned at once.
	maxPlanners = 16
)

// loop decides, stores and acts, in turns. What arrives while one turn is
// being stored makes up the next, so the busier the loop is, the less each input costs.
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
			input := <-t.inbox
			input(time.Now())
		}
		turn := t.core.Step(time.Now())
		if err := t.carryOut(ctx, turn); err != nil {
			return err
		}
		timer.Stop()
		if !turn.WakeAt.IsZero() {
			timer.Reset(time.Until(turn.WakeAt))
		}
	}
}

// carryOut stores a turn, and only then acts on it.
func (t *term) carryOut(ctx context.Context, turn core.Turn) error {
	began := time.Now()
	if err := t.Journal.Raise(ctx, turn.Format); err != nil {
		return err
	}
	if err := t.Journal.Commit(ctx, turn.Writes); err != nil {
		return err
	}
	t.jobCache.Stored(turn.Writes)
	t.Monitor.Stored(ctx, turn.Turn, time.Since(began))
	// Whatever starts or ends anything has just passed the fence. The lease covers the rest, such as replies.
	if err := t.Election.Holds(time.Now()); err != nil {
		return err
	}
	return t.act(ctx, turn)
}

func (t *term) act(ctx context.Context, turn core.Turn) error {
	if len(turn.Access) > 0 {
		t.Broker.SetKeys(turn.Access, false)
	}
	// A key may be revoked a turn before its record is written, and the other masters read only the record.
	if slices.ContainsFunc(turn.Writes, func(w journal.Write) bool { return fleet.IsKeySubject(w.Subject) }) {
		t.Election.Announce(func(self *election.Heartbeat) { self.Keys++ })
	}
	if turn.Rotated {
		t.announceRotation()
	}
	for _, jid := range turn.Opened { // Before the sends, which its minions answer.
		tap, err := t.tap(ctx, bus.Route{Kinds: reportKinds, JID: jid})
		if err != nil {
			return err
		}
		t.taps[jid] = tap
	}
	t.sendAll(ctx, turn.Sends)
	for _, waiter := range t.waiters {
		close(waiter)
	}
	t.waiters = nil
	for _, event := range turn.Events {
		t.logUnsent(t.channel.Emit(event.Owner, event.Event))
		t.logEvent(event.Event)
	}
	for _, jid := range turn.Closed {
		t.taps[jid].Release()
		delete(t.taps, jid)
		t.Log.Debug().Str("jid", jid).Msg("job closed")
	}
	t.startFollowUps(ctx, turn)
	return nil
}

// startFollowUps hands slow work to other goroutines.
func (t *term) startFollowUps(ctx context.Context, turn core.Turn) {
	for _, report := range turn.Fetch {
		t.returns.add(report)
	}
	for _, report := range turn.Revive {
		offer(t.revivals, report)
	}
	for _, request := range turn.Serve {
		t.fileServer.add(request)
	}
	if len(turn.Launches) > 0 {
		t.tasks.Go(func() { planInOrder(ctx, t.planners, turn.Launches, t.submit.Step) })
	}
	for firings := range slices.Chunk(turn.Firings, len(turn.Firings)/maxPlanners+1) {
		t.tasks.Go(func() { planInOrder(ctx, t.planners, firings, t.submit.Fire) })
	}
	for _, delivery := range turn.Attempts { // There is one for each notifier at most.
		t.tasks.Go(func() { t.attempt(ctx, delivery) })
	}
}

// planInOrder submits steps or firings. What waits here is bounded as the workflows, schedules and triggers are.
func planInOrder[T any](ctx context.Context, planners chan struct{}, all []T, submit func(context.Context, T)) {
	for _, item := range all {
		select {
		case planners <- struct{}{}:
			submit(ctx, item)
			<-planners
		case <-ctx.Done():
			return
		}
	}
}

func (t *term) attempt(ctx context.Context, delivery bus.Delivery) {
	err := t.notify.Send(ctx, delivery)
	if ctx.Err() != nil { // The next leader makes the attempt again.
		return
	}
	if err != nil {
		t.Log.Warn().Err(err).Str("notifier", delivery.Notifier).Str("id", delivery.ID).Msg("a delivery has failed")
	}
	t.post(ctx, func(now time.Time) { t.core.Outbox.Attempted(now, delivery, err) })
}

// offer queues a minion's request, and reports whether it fitted. If not, the minion repeats it.
func offer[T any](queue chan<- T, item T) bool {
	select {
	case queue <- item:
		return true
	default:
		return false
	}
}

// send fails only with the connection. The channel then has every job resync.
func (t *term) send(subject string, message any) { t.logUnsent(t.link.Send(subject, message)) }

func (t *term) logUnsent(err error) {
	if err != nil {
		t.Log.Debug().Err(err).Msg("message not sent")
	}
}

func (t *term) logEvent(e bus.Event) {
	switch jid, topic := e.Job(); {
	case topic == bus.TopicDone:
		var end bus.StatusData
		if bus.Decode(e.Data, &end) == nil {
			t.Log.Info().Str("jid", jid).Str("status", string(end.Status)).Str("reason", end.Reason).Msg("job ended")
		}
	case e.Tag == "salt/auth":
		var key bus.MinionData
		if bus.Decode(e.Data, &key) == nil {
			t.Log.Info().Str("id", key.ID).Str("act", key.Act).Str("fingerprint", key.Fingerprint).Msg("key changed")
		}
	}
}

// post has the loop run input. It waits for room, which slows the sender down.
func (t *term) post(ctx context.Context, input func(now time.Time)) {
	select {
	case t.inbox <- input:
	case <-ctx.Done():
	}
}

// Do implements [core.Loop].
func (t *term) Do(ctx context.Context, f func(time.Time, *core.Core) error) error {
	return t.await(ctx, f, func(done chan struct{}) { t.waiters = append(t.waiters, done) })
}

// Peek implements [core.Loop].
func (t *term) Peek(ctx context.Context, f func(time.Time, *core.Core) error) error {
	return t.await(ctx, f, func(done chan struct{}) { close(done) })
}

// await has the loop run f, and then pass a channel to then. It returns once that channel is closed.
func (t *term) await(ctx context.Context, f func(time.Time, *core.Core) error, then func(done chan struct{})) error {
	var err error
	done := make(chan struct{})
	t.post(ctx, func(now time.Time) {
		err = ctx.Err() // What its caller has given up on must not happen later.
		if err == nil {
			err = f(now, t.core)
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
