// Package rotation knows how far the replacing of the masters' CA has come, and which users have the new one.
//
// It does no I/O and reads no clock. It never sees a key: the masters carry out its [Order].
package rotation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// These are among the fleet's subjects.
const (
	subject    = "fleet.rotation.ca"
	userPrefix = "fleet.learnt."
)

// Feature is what a rotation is to an older master, which would go on with the old CA.
var Feature = journal.Feature{Use: "this replaces the CA", Format: 2}

// An Order is what every master is to do with its secret.
type Order struct {
	// Old and New are the fingerprints of the CAs.
	Old string `json:"old"`
	New string `json:"new"`
	// Sealed is the new CA with its key, sealed by the old. At the finish it is dropped, as every master has it.
	Sealed []byte `json:"sealed,omitempty"`
}

// IsFinished reports whether the old CA is to be retired.
func (o Order) IsFinished() bool { return len(o.Sealed) == 0 }

// record is the latest rotation.
type record struct {
	Order
	Started    time.Time `json:"started"`
	StartedBy  string    `json:"started_by"`
	Finished   time.Time `json:"finished,omitzero"`
	FinishedBy string    `json:"finished_by,omitempty"`
	// Unused names the users of whom no profile was known to have the new CA at the finish.
	Unused string `json:"unused,omitempty"`
}

// learnt is the record that the profile with a key has a CA.
type learnt struct {
	Key string `json:"key"`
	CA  string `json:"ca"`
}

// A Rotation is not safe for concurrent use.
type Rotation struct {
	turn    *effects.Turn
	records effects.Records
	latest  record
	users   map[string]learnt
}

// New returns the part before any rotation. It puts what it decides in turn.
func New(turn *effects.Turn) *Rotation { return &Rotation{turn: turn, users: map[string]learnt{}} }

// Load takes the records that are its own from those under fleet.>.
func (r *Rotation) Load(records []journal.Record) (err error) {
	for _, stored := range records {
		name, ofUser := strings.CutPrefix(stored.Subject, userPrefix)
		if !ofUser && stored.Subject != subject {
			continue
		}
		r.records.Found(stored.Subject, stored.Data)
		if !ofUser {
			r.latest = record{}
			err = bus.Decode(stored.Data, &r.latest)
		} else if len(stored.Data) > 0 {
			var l learnt
			err = bus.Decode(stored.Data, &l)
			r.users[bus.Unescape(name)] = l
		}
		if err != nil {
			return fmt.Errorf("record %s: %w", stored.Subject, err)
		}
	}
	return nil
}

// Step adds the changed records to the turn.
func (r *Rotation) Step() { r.records.Flush(r.turn) }

// TakeDeleted is [effects.Records.TakeDeleted] for its subjects.
func (r *Rotation) TakeDeleted() []string { return r.records.TakeDeleted() }

// Order returns that of the latest rotation, and the zero value if there has been none.
func (r *Rotation) Order() Order { return r.latest.Order }

// IsUnderWay reports whether both CAs are trusted.
func (r *Rotation) IsUnderWay() bool { return !r.latest.IsFinished() }

// Start begins a rotation. The masters that are running must all have finished the one before.
func (r *Rotation) Start(now time.Time, by string, order Order, masters bus.Standing) error {
	if r.IsUnderWay() {
		const text = "the CA is being replaced already; see `brine ca rotate status`, and finish that first"
		return wire.Refuse(bus.CodeInvalid, text)
	}
	if err := r.refuseIfPending(masters); err != nil {
		return err
	}
	r.start(now, by, order, "replaces "+order.Old)
	return nil
}

// Finish retires the old CA. Unless it is forced, it refuses to lock out anyone who is behind.
// It never leaves a master behind that is running, since the rest might not be a quorum.
// Nor is it forced while the whole fleet may be on its way back from the start.
func (r *Rotation) Finish(now time.Time, by string, force bool, all Everyone) error {
	if !r.IsUnderWay() {
		return wire.Refuse(bus.CodeInvalid, "the CA is not being replaced; begin with `brine ca rotate start`")
	}
	if err := r.refuseIfPending(all.Masters); err != nil {
		return err
	}
	behind := r.Behind(now, all)
	switch {
	case len(behind) == 0:
		r.finish(now, by, "", all.Users)
	case !force:
		const text = "this would lock out %s; see why in `brine ca rotate status`, or give --force"
		return wire.Refuse(bus.CodeInvalid, text, summary(behind))
	case all.InGrace && slices.ContainsFunc(behind, MayBeReconnecting):
		const text = "minions are still reconnecting, and this would lock out %s; try again after the reconnect_grace"
		return wire.Refuse(bus.CodeInvalid, text, summary(behind))
	default:
		r.finish(now, by, "forced past "+summary(behind), all.Users)
	}
	return nil
}

// A Secret is the leader's own.
type Secret interface {
	HasRetired(fingerprint string) bool
	UnderWay() (Order, bool)
}

// Reconcile records the steps that the masters' secret has taken without the journal, as with an older backup.
// A secret that is itself behind the journal changes nothing.
func (r *Rotation) Reconcile(now time.Time, secret Secret) {
	const detail = "the masters' secret has taken this step already"
	if r.IsUnderWay() && secret.HasRetired(r.latest.Old) {
		r.finish(now, bus.FleetOwner, detail, nil)
	}
	order, isUnderWay := secret.UnderWay()
	if isUnderWay && !r.IsUnderWay() && order.New != r.latest.New && order.New != r.latest.Old {
		r.start(now, bus.FleetOwner, order, detail)
	}
}

func (r *Rotation) start(now time.Time, by string, order Order, detail string) {
	r.put(record{Order: order, Started: now, StartedBy: by})
	r.turn.Note(now, bus.AuditEntry{User: by, Action: bus.VerbCAStart, Name: order.New, Detail: detail})
}

func (r *Rotation) finish(now time.Time, by, detail string, users []bus.User) {
	finished := r.latest
	finished.Unused = summary(r.usersBehind(now, users))
	finished.Sealed = nil
	finished.Finished = now
	finished.FinishedBy = by
	r.put(finished)
	r.turn.Note(now, bus.AuditEntry{User: by, Action: bus.VerbCAFinish, Name: finished.New, Detail: detail})
}

func (r *Rotation) put(latest record) {
	if latest.New != r.latest.New {
		for name := range r.users {
			r.records.Delete(userPrefix + bus.Escape(name))
		}
		clear(r.users)
	}
	r.latest = latest
	r.records.Put(subject, latest)
	r.turn.Format = max(r.turn.Format, Feature.Format)
	r.turn.Rotated = true
}

// Learnt notes that a user's profile has a CA.
func (r *Rotation) Learnt(now time.Time, user bus.User, ca string) {
	told := learnt{Key: user.Key, CA: ca}
	if ca == "" || ca != r.latest.New || r.users[user.Name] == told {
		return
	}
	r.users[user.Name] = told
	r.records.Put(userPrefix+bus.Escape(user.Name), told)
	r.turn.Note(now, bus.AuditEntry{User: user.Name, Action: bus.VerbCALearnt, Name: ca})
}

// Describe says how the latest rotation stands, but for who is behind.
func (r *Rotation) Describe() bus.Rotation {
	described := bus.Rotation{
		State:      bus.RotationFinished,
		Old:        r.latest.Old,
		New:        r.latest.New,
		Started:    bus.Time{Time: r.latest.Started},
		StartedBy:  r.latest.StartedBy,
		Finished:   bus.Time{Time: r.latest.Finished},
		FinishedBy: r.latest.FinishedBy,
	}
	if r.latest.Unused != "" {
		described.Notices = []string{"at the finish, no profile was known to have the new CA for " + r.latest.Unused +
			"; if one is locked out, copy `ca` to it from a profile that works"}
	}
	if r.IsUnderWay() {
		described.State = bus.RotationStarted
	} else if r.latest.New == "" {
		described.State = bus.RotationNone
	}
	return described
}
