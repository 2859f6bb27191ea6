// Package outbox holds each notification from the turn that decides it until its receiver has taken it.
//
// Every notifier has a backlog of its own and one attempt under way at most, so a slow receiver holds up only itself.
//
// It does no I/O and reads no clock.
package outbox

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/catalog"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// The states of a delivery.
const (
	Waiting   = "waiting"
	Delivered = "delivered"
	Dropped   = "dropped"
)

// maxFinished is how many deliveries of a notifier are kept once they no longer wait.
const maxFinished = 100

// An Outbox is not safe for concurrent use.
type Outbox struct {
	turn       *effects.Turn
	states     *effects.Table[state]
	deliveries *effects.Table[delivery] // By id.
	// audited is the time of the last turn whose audit entries have been heard. It is there only to be written.
	audited *effects.Table[time.Time]

	all      []*notifier // In the catalog's order.
	byName   map[string]*notifier
	serial   int64
	attempts []bus.Delivery
	wakeAt   time.Time
	// listensSince is when a notifier was last changed. No audit entry from before then is owed to anyone.
	listensSince time.Time
}

// A state is what is stored of a notifier.
type state struct {
	// Created is that of the document which the state belongs to.
	Created   bus.Time `json:"created"`
	Delivered int      `json:"delivered,omitempty"`
	Dropped   int      `json:"dropped,omitempty"`
	// Unreported counts the drops that no notification tells of yet.
	Unreported int `json:"unreported,omitempty"`
	// Audited is how many of the drops the audit trail has.
	Audited   int    `json:"audited,omitempty"`
	LastError string `json:"last_error,omitempty"`
}

type delivery struct {
	bus.Delivery
	// Serial orders a notifier's deliveries. It is the time at which it joined the backlog, in Unix microseconds.
	Serial  int64     `json:"serial"`
	RetryAt time.Time `json:"retry_at,omitzero"`
}

type notifier struct {
	*state
	name string
	spec *catalog.Notifier

	// These two are in order of serial.
	backlog, finished []*delivery
	overflows         int // How many in the backlog tell of its own overflow.
	sending           *delivery
	failures          int // In a row.
	restUntil         time.Time
	nextAudit         time.Time
}

// New returns the part with no notifiers. The caller makes it a follower of the feed.
func New(tables *effects.Tables, turn *effects.Turn) *Outbox {
	return &Outbox{
		turn:       turn,
		states:     effects.NewTable[state](tables, "notifiers"),
		deliveries: effects.NewTable[delivery](tables, "deliveries"),
		audited:    effects.NewTable[time.Time](tables, "audited"),
		byName:     map[string]*notifier{},
	}
}

// Follow brings the notifiers in line with the catalog. It goes only by what is stored, so recovery can repeat it.
func (o *Outbox) Follow(view *catalog.View) {
	for _, name := range o.states.Keys() {
		if !view.StillHas(catalog.KindNotifier, name, o.states.Get(name).Created) {
			o.states.Delete(name)
			delete(o.byName, name)
		}
	}
	backlogs := o.sortDeliveries()
	o.all = nil
	for doc := range view.All(catalog.KindNotifier) {
		spec := catalog.BodyOf[catalog.Notifier](doc)
		if spec == nil {
			continue
		}
		n := cmp.Or(o.byName[doc.Name], &notifier{name: doc.Name, state: o.states.Get(doc.Name)})
		if n.state == nil {
			n.state = &state{Created: doc.Created}
			o.store(n)
		}
		if n.spec == nil {
			n.load(backlogs[n.name])
		}
		o.listensSince = effects.Latest(o.listensSince, doc.Applied.Time)
		n.spec = spec
		n.hurry() // Its URL or its secret may have been mended.
		o.byName[n.name] = n
		o.all = append(o.all, n)
	}
}

// sortDeliveries drops the deliveries of the notifiers that are gone, and returns the others by notifier.
func (o *Outbox) sortDeliveries() map[string][]*delivery {
	byNotifier := map[string][]*delivery{}
	for _, id := range o.deliveries.Keys() {
		d := o.deliveries.Get(id)
		o.serial = max(o.serial, d.Serial)
		if o.states.Get(d.Notifier) == nil {
			o.deliveries.Delete(id)
		} else {
			byNotifier[d.Notifier] = append(byNotifier[d.Notifier], d)
		}
	}
	return byNotifier
}

func bySerial(a, b *delivery) int { return cmp.Compare(a.Serial, b.Serial) }

func (n *notifier) load(deliveries []*delivery) {
	slices.SortFunc(deliveries, bySerial)
	for _, d := range deliveries {
		if d.State == Waiting {
			n.push(d)
		} else {
			n.finished = append(n.finished, d)
		}
	}
}

func (n *notifier) push(d *delivery) {
	n.backlog = append(n.backlog, d)
	if isOwnOverflow(d) {
		n.overflows++
	}
}

// remove takes a delivery out of the backlog. That is quick for one of the oldest, however long the backlog is.
func (n *notifier) remove(d *delivery) {
	i := slices.Index(n.backlog, d)
	copy(n.backlog[1:], n.backlog[:i])
	n.backlog[0] = nil
	n.backlog = n.backlog[1:]
	if isOwnOverflow(d) {
		n.overflows--
	}
}

func (n *notifier) hurry() {
	n.failures = 0
	n.restUntil = time.Time{}
	for _, d := range n.backlog {
		d.RetryAt = time.Time{}
	}
}

func (o *Outbox) store(n *notifier) { o.states.Put(n.name, n.state) }

// Post gives a notification to every notifier that wants it, and reports whether any does.
func (o *Outbox) Post(now time.Time, kind string, data bus.NotificationData) (wanted bool) {
	for _, n := range o.all {
		isOfOtherJob := data.JID != "" && n.spec.Of != nil && !n.spec.Of.Has(data.Cause)
		isOwnOverflow := kind == catalog.Overflow && data.Name == n.name
		if isOwnOverflow || slices.Contains(n.spec.When, kind) && !isOfOtherJob {
			notification := bus.Notification{Type: kind, Timestamp: bus.Time{Time: now}, Data: data}
			o.enqueue(now, n, &delivery{Delivery: bus.Delivery{Notifier: n.name, Notification: notification}})
			wanted = true
		}
	}
	return wanted
}

// NewID returns the id of a delivery, from something that no other delivery has.
func NewID(unique string) string { return "msg_" + wire.HashSecret(unique)[:24] }

// enqueue adds a delivery to the end of a backlog. If that is full, the oldest that may be dropped is.
func (o *Outbox) enqueue(now time.Time, n *notifier, d *delivery) {
	o.serial = max(o.serial+1, now.UnixMicro())
	d.Serial = o.serial
	d.ID = cmp.Or(d.ID, NewID(fmt.Sprint(n.name, " ", d.Serial)))
	d.State = Waiting
	d.RetryAt = time.Time{}
	o.deliveries.Put(d.ID, d)
	n.push(d)

	room := int(n.spec.MaxBacklog) + n.overflows
	mayDrop := func(other *delivery) bool { return other != n.sending && !isOwnOverflow(other) }
	for len(n.backlog) > room && slices.ContainsFunc(n.backlog, mayDrop) {
		o.finish(n, n.backlog[slices.IndexFunc(n.backlog, mayDrop)], Dropped)
	}
}

func isOwnOverflow(d *delivery) bool {
	return d.Notification.Type == catalog.Overflow && d.Notification.Data.Name == d.Notifier
}

// finish takes a delivery out of its backlog.
func (o *Outbox) finish(n *notifier, d *delivery, state string) {
	n.remove(d)
	d.State = state
	o.deliveries.Put(d.ID, d)
	n.finished = append(n.finished, d)
	if len(n.finished) > maxFinished {
		o.deliveries.Delete(n.finished[0].ID)
		n.finished = slices.Delete(n.finished, 0, 1)
	}
	switch {
	case state == Delivered:
		n.Delivered++
	case isOwnOverflow(d): // Its count goes into the next one.
		n.Unreported += d.Notification.Data.Dropped
	default:
		n.Dropped++
		n.Unreported++
	}
	o.store(n)
}

// Redeliver has a delivery sent again under its id or, if it still waits, without more delay.
func (o *Outbox) Redeliver(now time.Time, id string) (bus.Delivery, error) {
	d := o.deliveries.Get(id)
	if d == nil || o.byName[d.Notifier] == nil {
		const text = "there is no delivery %.80q; `brine notifiers deliveries NAME` shows those that are kept"
		return bus.Delivery{}, wire.Refuse(bus.CodeNotFound, text, id)
	}
	n := o.byName[d.Notifier]
	if d.State != Waiting {
		n.finished = slices.DeleteFunc(n.finished, func(other *delivery) bool { return other == d })
		o.enqueue(now, n, d)
	}
	n.hurry()
	return d.Delivery, nil
}

// List says how every notifier stands, in natural order.
func (o *Outbox) List() (all []bus.Notifier) {
	for _, n := range o.all {
		all = append(all, bus.Notifier{
			Name:      n.name,
			When:      n.spec.When,
			Format:    n.spec.Format,
			Waiting:   len(n.backlog),
			Delivered: n.Delivered,
			Dropped:   n.Dropped,
			LastError: n.LastError,
		})
	}
	return all
}

// A Listed delivery has a cursor, which sorts as the deliveries do.
type Listed struct {
	bus.Delivery
	Cursor string `json:"-"`
}

// Deliveries returns those of a notifier that are kept, the oldest first.
func (o *Outbox) Deliveries(name string) (all []Listed) {
	n := cmp.Or(o.byName[name], new(notifier))
	for _, d := range slices.SortedFunc(slices.Values(slices.Concat(n.finished, n.backlog)), bySerial) {
		all = append(all, Listed{d.Delivery, strconv.FormatInt(d.Serial, 10)})
	}
	return all
}
