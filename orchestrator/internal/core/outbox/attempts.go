package outbox

import (
	"fmt"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/catalog"
	"github.com/brine/brine/orchestrator/internal/core/effects"
)

// After a failure, both the notifier and the delivery wait, each twice as long as the last time.
const (
	firstWait    = time.Second
	longestRest  = time.Minute
	longestRetry = 10 * time.Minute
	// failuresInOrder is how often in a row a notifier may fail and still send its oldest first. After that it sends
	// what has been tried least, so that notifications which are always refused block no others.
	failuresInOrder = 3
	// auditInterval bounds the audit entries of a notifier's drops, each of which may cause another drop.
	auditInterval = time.Minute
	// giveUpAfter outlasts a long weekend.
	giveUpAfter = 96 * time.Hour
)

func waitAfter(failures int, longest time.Duration) time.Duration {
	return min(firstWait<<min(failures-1, 20), longest)
}

// Step hears the turn's audit entries, reports overflows, and starts the attempts that are due. It is stepped last.
func (o *Outbox) Step(now time.Time) {
	o.HearAudit(now, o.turn.Audit)
	heard := len(o.turn.Audit)
	for _, n := range o.all {
		o.auditDrops(now, n)
		o.reportOverflow(now, n)
	}
	o.HearAudit(now, o.turn.Audit[heard:])
	o.wakeAt = time.Time{}
	for _, n := range o.all {
		o.wakeAt = effects.Earliest(o.wakeAt, o.send(now, n))
		if n.Audited < n.Dropped {
			o.wakeAt = effects.Earliest(o.wakeAt, now.Add(auditInterval))
		}
	}
}

// WakeAt returns when to step again if nothing happens, if ever.
func (o *Outbox) WakeAt() time.Time { return o.wakeAt }

// TakeAttempts returns the deliveries to attempt once the turn is stored. Each must be given to [Outbox.Attempted].
func (o *Outbox) TakeAttempts() []bus.Delivery {
	attempts := o.attempts
	o.attempts = nil
	return attempts
}

// reportOverflow tells of a notifier's drops, unless it still has to deliver the last report.
func (o *Outbox) reportOverflow(now time.Time, n *notifier) {
	if n.Unreported == 0 || n.overflows > 0 {
		return
	}
	dropped := n.Unreported
	n.Unreported = 0
	o.store(n)
	text := describeDrops(n, dropped)
	o.Post(now, catalog.Overflow, bus.NotificationData{Text: text, Name: n.name, Dropped: dropped})
}

// auditDrops audits a notifier's drops, whether or not its receiver ever comes back.
func (o *Outbox) auditDrops(now time.Time, n *notifier) {
	if n.Audited == n.Dropped || now.Before(n.nextAudit) {
		return
	}
	text := describeDrops(n, n.Dropped-n.Audited)
	o.turn.Note(now, bus.AuditEntry{User: bus.FleetOwner, Action: "notifiers.drop", Name: n.name, Detail: text})
	n.Audited = n.Dropped
	n.nextAudit = now.Add(auditInterval)
	o.store(n)
}

func describeDrops(n *notifier, count int) string {
	const text = "The notifier %s has dropped notifications, as its backlog was full or they had failed for days: %d"
	return fmt.Sprintf(text, n.name, count)
}

// send starts the notifier's next delivery, or else returns when one will be.
func (o *Outbox) send(now time.Time, n *notifier) (wakeAt time.Time) {
	if n.sending != nil || len(n.backlog) == 0 {
		return time.Time{}
	}
	if n.restUntil.After(now) {
		return n.restUntil
	}
	n.sending, wakeAt = n.next(now)
	if n.sending != nil {
		o.attempts = append(o.attempts, n.sending.Delivery)
		return time.Time{}
	}
	n.restUntil = effects.Earliest(wakeAt, now.Add(firstWait)) // So that not every turn looks through the backlog.
	return n.restUntil
}

// next chooses among the deliveries that are due. If none is, it returns when one will be.
func (n *notifier) next(now time.Time) (next *delivery, due time.Time) {
	for _, d := range n.backlog {
		switch {
		case d.RetryAt.After(now):
			due = effects.Earliest(due, d.RetryAt)
		case n.failures <= failuresInOrder:
			return d, due
		case next == nil || d.Attempts < next.Attempts:
			next = d
		}
	}
	return next, due
}

// Attempted says how an attempt has ended. The failure must not have the notifier's URL.
func (o *Outbox) Attempted(now time.Time, attempt bus.Delivery, failure error) {
	n := o.byName[attempt.Notifier]
	if n == nil || n.sending == nil || n.sending.ID != attempt.ID {
		return
	}
	d := n.sending
	n.sending = nil
	d.Attempts++
	if failure == nil {
		n.failures = 0
		n.LastError = ""
		d.LastError = ""
		o.finish(n, d, Delivered)
		return
	}
	d.LastError = fmt.Sprintf("%.300s", failure)
	d.RetryAt = now.Add(waitAfter(d.Attempts, longestRetry)).UTC()
	o.deliveries.Put(d.ID, d)
	n.failures++
	n.LastError = d.LastError
	n.restUntil = now.Add(waitAfter(n.failures, longestRest))
	o.store(n)
	if now.Sub(time.UnixMicro(d.Serial)) > giveUpAfter {
		o.finish(n, d, Dropped)
	}
}
