// Package cleanups knows which cleanups are owed: from the dispatch of a call until its cleanup has succeeded.
//
// A minion owes the same cleanup only once, however many jobs have run its call. So the success of that cleanup in
// any job clears it, be that a retry, a later rollout or `cleanups run`. Jobs with cleanups take turns on a minion.
//
// Its tables are stored before all else in a turn, and outlive the jobs. It does no I/O and reads no clock.
package cleanups

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// maxOwed is the number of cleanups from which no job is taken that could add to them.
const maxOwed = 200_000

// A debt is one cleanup that one minion owes. It has a slot, is pending, or both.
type debt struct {
	Minion string    `json:"minion"`
	Since  time.Time `json:"since"`
	// Slot is the job that owes it in a slot, and may yet pay it there.
	Slot    string   `json:"slot,omitempty"`
	Pending *pending `json:"pending,omitempty"`
	// Late says that its call has returned late, and so may have ended after a cleanup that is under way.
	Late bool `json:"late,omitempty"`
}

// pending says which job has left a debt, and why.
type pending struct {
	joblog.Debt
	Reason     string           `json:"reason"`
	ReasonCode batch.ReasonCode `json:"reason_code"`
}

// Windows gives the window of a batch that is in memory.
type Windows interface {
	Window(jid string) *batch.Window
}

// Cleanups is not safe for concurrent use.
type Cleanups struct {
	windows Windows
	// changed is told when a minion comes to owe anything, and when it no longer does.
	changed func(minion string)

	debts *effects.Table[debt] // By minion and digest.
	// origins has what is needed of each job that has left a cleanup pending.
	origins *effects.Table[joblog.Submission]

	byMinion index
	byOrigin index
	digests  map[string][]string // Those of the cleanups of each unfinished job.
}

// An index has sets of the keys of debts.
type index map[string]map[string]bool

func (x index) add(name, key string) {
	if x[name] == nil {
		x[name] = map[string]bool{}
	}
	x[name][key] = true
}

func (x index) remove(name, key string) {
	delete(x[name], key)
	if len(x[name]) == 0 {
		delete(x, name)
	}
}

// New returns the part with nothing owed. The caller makes it a listener of the jobs.
func New(tables *effects.Tables, windows Windows, changed func(minion string)) *Cleanups {
	return &Cleanups{
		windows:  windows,
		changed:  changed,
		debts:    effects.NewTable[debt](tables, "cleanups"),
		origins:  effects.NewTable[joblog.Submission](tables, "origins"),
		byMinion: index{},
		byOrigin: index{},
		digests:  map[string][]string{},
	}
}

// Recovered indexes the tables, once they have been read.
func (c *Cleanups) Recovered() {
	for key, d := range c.debts.All() {
		c.byMinion.add(d.Minion, key)
		if d.Pending != nil {
			c.byOrigin.add(d.Pending.JID, key)
		}
	}
}

// DropOrphans comes after the jobs have been read. A crash may have kept a debt, and lost the very submission of its
// job. That job has sent nothing.
func (c *Cleanups) DropOrphans() {
	for _, key := range c.debts.Keys() {
		if d := c.debts.Get(key); d.Slot != "" && c.digests[d.Slot] == nil {
			d.Slot = ""
			c.store(key, d)
		}
	}
}

// store has a debt written or, if nothing is left of it, deleted.
func (c *Cleanups) store(key string, d *debt) {
	owed := c.Owes(d.Minion)
	if d.Slot == "" && d.Pending == nil {
		c.debts.Delete(key)
		c.byMinion.remove(d.Minion, key)
	} else {
		c.debts.Put(key, d)
		c.byMinion.add(d.Minion, key)
	}
	if owed != c.Owes(d.Minion) {
		c.changed(d.Minion)
	}
}

// setPending also drops an origin that nothing refers to any more.
func (c *Cleanups) setPending(key string, d *debt, p *pending) {
	was := d.Pending
	d.Pending = p
	if was != nil {
		c.byOrigin.remove(was.JID, key)
	}
	if p != nil {
		c.byOrigin.add(p.JID, key)
	}
	if was != nil && c.byOrigin[was.JID] == nil {
		c.origins.Delete(was.JID)
	}
}

// Owes reports whether a minion owes any cleanup, pending or in a slot.
func (c *Cleanups) Owes(minion string) bool { return c.byMinion[minion] != nil }

// Refusal says why a batch cannot be taken, if it cannot.
func (c *Cleanups) Refusal(s *joblog.Submission) error {
	if len(s.Plan.OwedBy) > 0 && s.Pays == nil && c.debts.Len() >= maxOwed {
		const text = "%d cleanups are owed; pay or forget some with `brine cleanups`"
		return wire.Refuse(bus.CodeUnavailable, text, c.debts.Len())
	}
	return nil
}

// Count returns how many cleanups are pending.
func (c *Cleanups) Count() (n int) {
	for _, keys := range c.byOrigin {
		n += len(keys)
	}
	return n
}

// CountOf returns how many cleanups of a minion are pending.
func (c *Cleanups) CountOf(minion string) (n int) {
	for key := range c.byMinion[minion] {
		if c.debts.Get(key).Pending != nil {
			n++
		}
	}
	return n
}

// A Pending is a pending cleanup with all that is needed to pay it. Any goroutine may read it.
type Pending struct {
	bus.Cleanup
	// Call is its index among the calls of Origin.
	Call   int
	Origin *joblog.Submission
}

// List returns the pending cleanups in no order.
func (c *Cleanups) List() (all []Pending) {
	for _, d := range c.debts.All() {
		if d.Pending == nil {
			continue
		}
		origin := c.origins.Get(d.Pending.JID)
		call := origin.Plan.Calls[d.Pending.Call]
		all = append(all, Pending{Call: d.Pending.Call, Origin: origin, Cleanup: bus.Cleanup{
			Minion:     d.Minion,
			Name:       call.Name,
			Fun:        call.Fun,
			RunOn:      call.RunOn,
			JID:        origin.JID,
			User:       origin.User,
			Since:      bus.Time{Time: d.Since},
			Reason:     d.Pending.Reason,
			ReasonCode: d.Pending.ReasonCode,
		}})
	}
	return all
}

// InOrderOfPayment puts the latest job's cleanups first, and a job's own as that would have run them.
func InOrderOfPayment(a, b Pending) int { return cmp.Or(cmp.Compare(b.JID, a.JID), a.Call-b.Call) }

// Forget drops the pending cleanups of a minion that some jobs have left, and names them.
func (c *Cleanups) Forget(minion string, jids map[string]bool) (names []string) {
	for _, key := range slices.Sorted(maps.Keys(c.byMinion[minion])) {
		d := c.debts.Get(key)
		if d.Pending == nil || !jids[d.Pending.JID] {
			continue
		}
		names = append(names, c.origins.Get(d.Pending.JID).Plan.Calls[d.Pending.Call].Name+" of job "+d.Pending.JID)
		c.setPending(key, d, nil)
		c.store(key, d)
	}
	return names
}

// AddFiles adds the SHA-256 of every file that a pending cleanup needs to a set.
func (c *Cleanups) AddFiles(used map[string]bool) {
	for _, origin := range c.origins.All() {
		origin.AddFiles(used)
	}
}
