package batch

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch/document"
)

// The range of priorities. The default is 0.
const (
	FirstPriority = -20
	LastPriority  = 19
)

const maxLocks = 64

// Queueing says when a job may run, and beside which others.
type Queueing struct {
	// Priority orders the jobs that wait, from FirstPriority to LastPriority.
	Priority int `json:"priority,omitempty"`
	// Locks are taken all at once before the job starts, and kept until it has ended.
	Locks []Lock `json:"locks,omitempty" blank:"refuse"`
	// Exclusive jobs never have a slot on one minion at the same time.
	Exclusive bool `json:"exclusive,omitempty" blank:"refuse"`
	// No minion starts before NotBefore or after NotAfter.
	NotBefore Moment `json:"not_before,omitempty" blank:"refuse"`
	NotAfter  Moment `json:"not_after,omitempty" blank:"refuse"`
}

// A Lock is a name, which one job holds at a time, or NAME:shared, which any number may.
type Lock string

// Name returns the name without its mode.
func (l Lock) Name() string {
	name, _, _ := strings.Cut(string(l), ":")
	return name
}

// Shared reports whether others may hold the lock too.
func (l Lock) Shared() bool { return strings.HasSuffix(string(l), ":shared") }

func (l Lock) valid() bool {
	mode := strings.TrimPrefix(string(l), l.Name())
	return isName(strings.ReplaceAll(l.Name(), "/", "_")) && (mode == "" || mode == ":shared" || mode == ":exclusive")
}

// A Moment is a time in RFC 3339, or a [Duration] from the job's submission.
type Moment string

// UnmarshalText refuses what is neither.
func (m *Moment) UnmarshalText(text []byte) error {
	_, err := Moment(text).At(time.Time{})
	if err == nil {
		*m = Moment(text)
	}
	return err
}

// UnmarshalJSON reads a number or a string.
func (m *Moment) UnmarshalJSON(data []byte) error { return unmarshalScalar(data, m.UnmarshalText) }

// At returns the time that the moment names, if durations count from now.
func (m Moment) At(now time.Time) (time.Time, error) {
	var d Duration
	if d.UnmarshalText([]byte(m)) == nil {
		return now.Add(time.Duration(d)).UTC(), nil
	}
	// RFC 3339 also allows lower case, and a space as date(1) writes it.
	t, err := time.Parse(time.RFC3339, strings.Replace(strings.ToUpper(string(m)), " ", "T", 1))
	if err != nil || t.Year() < 1970 || t.Year() > 2200 {
		return time.Time{}, fmt.Errorf("%.40q is not a time; "+
			"write one with its zone, like 2027-01-05T22:00:00Z, or a duration from now, like 2h", string(m))
	}
	return t.UTC(), nil
}

// CheckPriority refuses a priority that is out of range.
func CheckPriority(priority int) error {
	if priority < FirstPriority || priority > LastPriority {
		return fmt.Errorf("priority: %d is out of range; write a number from %d (first) to %d (last)",
			priority, FirstPriority, LastPriority)
	}
	return nil
}

// Validate returns every fault, one a line. The times are left to [Plan.Schedule].
func (q Queueing) Validate() error {
	var f document.FaultList
	f.Add(CheckPriority(q.Priority))
	f.Check(len(q.Locks) <= maxLocks, "locks: there are more than %d; let one stand for several", maxLocks)
	for i, lock := range q.Locks[:min(len(q.Locks), maxLocks)] {
		f.Check(lock.valid(),
			"locks[%d]: %.80q is not a lock; write NAME or NAME:shared, with letters, digits and . _ - / in the name",
			i, string(lock))
		f.Check(!slices.ContainsFunc(q.Locks[:i], func(earlier Lock) bool { return earlier.Name() == lock.Name() }),
			"locks[%d]: %.80q is named twice; keep one", i, lock.Name())
	}
	return f.Err()
}

// Schedule settles a spec's not_before and not_after for a job that is submitted now.
// It fails if no minion could start.
func (p *Plan) Schedule(s Spec, now time.Time) error {
	var f document.FaultList
	at := func(field string, m Moment) time.Time {
		t, err := m.At(now)
		f.Check(m == "" || err == nil, "%s: %w", field, err)
		return t
	}
	p.NotBefore = at("not_before", s.NotBefore)
	p.NotAfter = at("not_after", s.NotAfter)
	if !p.NotAfter.IsZero() {
		end := p.NotAfter.Format(time.RFC3339)
		f.Check(p.NotAfter.After(now),
			"not_after: %s has passed, as it is %s on the master; write a later time",
			end, now.UTC().Format(time.RFC3339))
		f.Check(p.NotAfter.After(p.NotBefore),
			"not_after: %s is not after not_before, %s; a duration counts from now, so write a later time",
			end, p.NotBefore.Format(time.RFC3339))
	}
	return f.Err()
}

// OnlyCalls reports whether the batch runs nothing but functions for which ok holds.
func (p *Plan) OnlyCalls(ok func(fun string) bool) bool {
	return !slices.ContainsFunc(p.Calls, func(c Call) bool { return !ok(c.Fun) || len(c.guards()) > 0 })
}
