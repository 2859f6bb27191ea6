package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/uplink"
)

// Anyone who can reach the port can ask to enrol, so what that stores is bounded.
const (
	maxPending = 50_000
	maxDenied  = 4 // For one id.
)

const tokenTooOld = "the token is older than the deletion of this key"

// A Way is how an enrolment has come. The zero value is the masters' own port.
type Way struct {
	// NeedsToken is for a way that may be open to the internet. Without a token, nothing is stored.
	NeedsToken bool
	Site       string
}

// Enrol decides on a key that asks for an id, and answers it.
func (f *Fleet) Enrol(now time.Time, way Way, key string, request bus.Enrolment) {
	state, reason := f.enrol(now, way, key, request)
	admission := bus.Admission{State: state, Reason: reason}
	if id, owned := f.owners[key]; owned && id != request.ID && f.minions[id].agent(request.Agent) != nil {
		admission.ID = id
	}
	f.answer(key, way.Site, admission)
}

func (f *Fleet) answer(key, site string, admission bus.Admission) {
	_, subject := bus.EnrolSubjects(key)
	if site != "" {
		_, subject = uplink.EnrolSubjects(key, site)
	}
	admission.Versioned = bus.Current()
	f.turn.Sends = append(f.turn.Sends, effects.Send{Subject: subject, Message: admission})
}

// refuse audits a rejection that changes nothing.
func (f *Fleet) refuse(now time.Time, id, key, why, remedy string) (bus.KeyState, string) {
	detail := why + "; the key is " + fingerprint(key)
	f.opts.Refused(now, bus.AuditEntry{Action: "keys.enrol", Name: id, Detail: detail})
	return bus.KeyRejected, why + "; " + remedy
}

func through(site string) string {
	if site == "" {
		return "directly"
	}
	return "through the site " + site
}

func (f *Fleet) enrol(now time.Time, way Way, key string, request bus.Enrolment) (state bus.KeyState, reason string) {
	id := request.ID
	if err := target.CheckID(id); err != nil {
		return bus.KeyRejected, err.Error()
	}
	if s := f.sites[way.Site]; way.Site != "" && (s == nil || !matches(s.ID, id)) {
		why := "the site " + way.Site + " is not for this id"
		return f.refuse(now, id, key, why, "see `brine sites list`, and set another --id")
	}
	if owner, ok := f.owners[key]; ok && owner != id {
		return bus.KeyDenied, fmt.Sprintf("this key is minion %s's; set `id: %[1]s` to keep that id, "+
			"or run `brine keys delete %[1]s` to rename the minion, or empty its data folder if it is a clone", owner)
	}
	m := cmp.Or(f.minions[id], &minion{keys: keys{State: bus.KeyDeleted}})
	sameKey := m.Key == key
	var keyDeleted time.Time
	if sameKey {
		keyDeleted = m.Deleted
	}
	token := f.tokens.find(now, request.Token, keyDeleted)
	hasToken := token != nil
	hasOldToken := !hasToken && f.tokens.find(now, request.Token, time.Time{}) != nil
	var invited, awaited bool
	if request.Token != "" && f.opts.Invited != nil && way.Site == "" {
		invited, awaited = f.opts.Invited(id, request.Token)
	}
	// An invitation is for one id, so it is used up once that id has had a key.
	entitled := hasToken || awaited && m.Deleted.IsZero()
	// A token outranks whoever merely asked first.
	idIsFree := m.State == bus.KeyDeleted || m.State == bus.KeyPending && entitled

	switch {
	case sameKey && m.State == bus.KeyAccepted && m.Site != way.Site:
		remedy := fmt.Sprintf("to move it, run `brine keys delete %s`, and then give it a new token", id)
		return f.refuse(now, id, key, "it has joined "+through(m.Site), remedy)
	case sameKey && m.State == bus.KeyAccepted:
		return m.State, ""
	case sameKey && m.State == bus.KeyRejected:
		return m.State, fmt.Sprintf("an operator rejected it; `brine keys delete %s` lets it ask again", id)
	case hasToken && token.Site != way.Site:
		return f.refuse(now, id, key, "its token is for minions that come "+through(token.Site), "check its --master")
	case way.NeedsToken && !entitled && hasOldToken:
		return f.refuse(now, id, key, tokenTooOld, "make a new one")
	case way.NeedsToken && !entitled:
		const why = "this address takes only minions with a valid token"
		return f.refuse(now, id, key, why, "get one from `brine keys token`, with --site for a relay")
	case hasToken && !token.isFor(id):
		const text = "the token %s is only for %s; the key is %s"
		detail := fmt.Sprintf(text, TokenName(request.Token), token.ID, fingerprint(key))
		f.opts.Refused(now, bus.AuditEntry{Action: "keys.enrol", Name: id, Detail: detail})
		return bus.KeyRejected, fmt.Sprintf("the token is only for ids that match %s; set another --id", token.ID)
	case !sameKey && !idIsFree:
		f.deny(now, id, m, key, way.Site)
		return bus.KeyDenied, fmt.Sprintf("another key has the id %s; choose another --id, "+
			"or, if this machine takes its place, `brine keys replace %[1]s --fingerprint %s`", id, fingerprint(key))
	case invited && !entitled:
		return bus.KeyRejected, "this machine was made for a provider, and is no longer awaited; remove it"
	case entitled || f.opts.AutoAccept && keyDeleted.IsZero():
		if !sameKey && m.State == bus.KeyPending {
			f.deny(now, id, m, m.Key, "")
		}
		if hasToken {
			f.tokens.use(request.Token)
			m.Pinned = token.Pin // Pins are replaced as a whole, and never changed.
			m.Ephemeral = token.Ephemeral
		}
		m.moveTo(way.Site)
		if m.Ephemeral > 0 {
			f.expiry.noteReplacement()
		}
		f.set(now, bus.FleetOwner, id, m, key, bus.KeyAccepted)
		return m.State, ""
	case m.State == bus.KeyDeleted && f.pending >= maxPending:
		const text = "%d keys are pending already; accept or delete some, or use a token"
		return bus.KeyRejected, fmt.Sprintf(text, maxPending)
	case m.State == bus.KeyDeleted:
		f.set(now, bus.FleetOwner, id, m, key, bus.KeyPending)
	}
	if hasOldToken {
		return m.State, tokenTooOld + "; get a new one, or " + howToAccept(key, bus.Enrolment{ID: id})
	}
	return m.State, howToAccept(key, request)
}

func howToAccept(key string, request bus.Enrolment) string {
	const text = "check that `brine keys list` shows %s, then run `brine keys accept %s`"
	remedy := fmt.Sprintf(text, fingerprint(key), request.ID)
	if request.Token != "" {
		return "the token is unknown, expired or used up; get a new one, or " + remedy
	}
	return remedy
}

func (f *Fleet) deny(now time.Time, id string, m *minion, key, site string) {
	known := slices.ContainsFunc(m.Denied, func(d deniedKey) bool { return d.Key == key })
	if !known && len(m.Denied) < maxDenied {
		m.Denied = append(m.Denied, deniedKey{key, now, site})
		f.records.Put(subject(keysKind, id), &m.keys)
		f.announce(now, bus.FleetOwner, id, key, bus.KeyDenied)
	}
}
