package queue

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/brine/brine/batch"
)

const aging = 10 * time.Second

var epoch = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

// TestSimulationKeepsLocksAndOrder submits, cancels, pauses, reprioritizes and ends
// jobs at random, and rebuilds the queue from any prefix of its last decisions.
// The judge knows only what was stored, and looks at every job every time.
func TestSimulationKeepsLocksAndOrder(t *testing.T) {
	reached := map[string]int{}
	for seed := range uint64(1500) {
		r := rand.New(rand.NewPCG(seed, 0))
		tr := &trial{Rand: r, opts: Options{Places: 1 + r.IntN(4), Aging: aging}, now: epoch, reached: reached}
		if err := tr.run(); err != nil {
			t.Fatalf("seed %d, at %s: %v", seed, tr.now.Sub(epoch), err)
		}
	}
	cases := []string{"time", "locks", "place", "admitted", "aged to blocking", "blocked", "overtook", "lifted"}
	for _, want := range cases {
		if reached[want] == 0 {
			t.Errorf("no trial reaches %q", want)
		}
	}
}

type storedJob struct {
	Job
	paused bool
}

type trial struct {
	*rand.Rand
	opts         Options
	now          time.Time
	q            *Queue
	jobs         []*storedJob // Unfinished.
	serial       int
	lastAdmitted *storedJob // If that was the last decision.
	reached      map[string]int
}

func (tr *trial) run() error {
	const disturbances = 200
	tr.q = New(tr.opts)
	for i := 0; i < disturbances || len(tr.jobs) > 0; i++ {
		for range 1 + tr.IntN(3) {
			if i < disturbances {
				tr.disturb()
			}
		}
		decisions, wakeAt := tr.q.Step(tr.now)
		crash := i < disturbances && tr.IntN(15) == 0
		if crash {
			decisions = decisions[:tr.IntN(len(decisions)+1)]
		}
		for _, d := range decisions {
			if err := tr.store(d); err != nil {
				return fmt.Errorf("%+v: %w", d, err)
			}
		}
		if crash {
			tr.rebuild()
			continue
		}
		if err := tr.settled(wakeAt); err != nil {
			return err
		}
		if i >= disturbances && len(tr.jobs) > 0 && !tr.help(wakeAt) {
			return fmt.Errorf("job %+v never ends", tr.jobs[0])
		}
	}
	if len(tr.q.locks)+tr.q.Len()+tr.q.taken != 0 {
		return fmt.Errorf("an empty queue has %d locks, %d jobs and %d places taken",
			len(tr.q.locks), tr.q.Len(), tr.q.taken)
	}
	return nil
}

func (tr *trial) rebuild() {
	tr.q = New(tr.opts)
	for _, j := range tr.jobs {
		tr.q.Add(j.Job)
		if j.paused {
			tr.q.Suspend(j.JID)
		} else {
			tr.q.Resume(tr.now, j.JID)
		}
	}
}

func (tr *trial) disturb() {
	n := tr.IntN(100)
	if len(tr.jobs) == 0 || n < 25 && len(tr.jobs) < 25 {
		tr.submit()
		return
	}
	switch j := tr.jobs[tr.IntN(len(tr.jobs))]; {
	case n < 50:
		tr.now = tr.now.Add(time.Duration(tr.IntN(8)) * time.Second)
	case n < 55, n < 80 && j.State == Admitted:
		tr.end(j)
	case n < 80:
	case n < 88:
		j.Priority = tr.priority()
		j.Given = j.Priority
		j.Since = tr.now
		tr.q.Prioritize(tr.now, j.JID, j.Priority)
	case n < 92:
		j.paused = true
		j.State = Suspended
		tr.q.Suspend(j.JID)
	default:
		tr.resume(j)
	}
}

func (tr *trial) priority() int { return []int{-20, -19, -18, -17, 0, 0, 19}[tr.IntN(7)] }

func (tr *trial) submit() {
	tr.serial++
	j := &storedJob{Job: Job{
		JID:       fmt.Sprintf("%04d", tr.serial),
		Priority:  tr.priority(),
		Placeless: tr.IntN(6) == 0,
		Since:     tr.now,
	}}
	j.Given = j.Priority
	for _, i := range tr.Perm(3)[:tr.IntN(4)] {
		j.Locks = append(j.Locks, batch.Lock(fmt.Sprint("lock", i, []string{"", ":shared"}[tr.IntN(2)])))
	}
	if tr.IntN(8) == 0 {
		j.NotBefore = tr.now.Add(time.Duration(tr.IntN(30)) * time.Second)
	}
	tr.jobs = append(tr.jobs, j)
	tr.q.Add(j.Job)
	tr.q.Resume(tr.now, j.JID)
}

func (tr *trial) end(j *storedJob) {
	tr.jobs = slices.DeleteFunc(tr.jobs, func(other *storedJob) bool { return other == j })
	tr.q.Remove(j.JID)
}

func (tr *trial) resume(j *storedJob) {
	if j.paused {
		j.paused = false
		j.Since = tr.now
	}
	tr.q.Resume(tr.now, j.JID)
}

// help ends a job that runs, resumes one that is paused, or else lets time pass. It reports whether it could.
func (tr *trial) help(wakeAt time.Time) bool {
	running := tr.find(func(j *storedJob) bool { return j.State == Admitted })
	paused := tr.find(func(j *storedJob) bool { return j.paused })
	switch {
	case running != nil:
		tr.end(running)
	case paused != nil:
		tr.resume(paused)
	default:
		tr.now = wakeAt
	}
	return !tr.now.IsZero()
}

func (tr *trial) find(match func(*storedJob) bool) *storedJob {
	if i := slices.IndexFunc(tr.jobs, match); i >= 0 {
		return tr.jobs[i]
	}
	return nil
}

func (j *storedJob) precedes(other *storedJob) bool {
	if holds := j.Holds && len(j.Locks) > 0; holds != (other.Holds && len(other.Locks) > 0) {
		return holds
	}
	return cmp.Or(j.Priority-other.Priority, cmp.Compare(j.JID, other.JID)) < 0
}

func (j *storedJob) conflicts(other *storedJob) bool {
	return j != other && slices.ContainsFunc(j.Locks, func(a batch.Lock) bool {
		return slices.ContainsFunc(other.Locks, func(b batch.Lock) bool {
			return a.Name() == b.Name() && (!a.Shared() || !b.Shared())
		})
	})
}

func (tr *trial) asks(j *storedJob) bool {
	return !j.paused && j.State != Admitted && !j.NotBefore.After(tr.now)
}

// obstacle says why a job must not be admitted now, if it must not.
func (tr *trial) obstacle(j *storedJob) string {
	taken := 0
	for _, other := range tr.jobs {
		if other.State == Admitted && !other.Placeless {
			taken++
		}
	}
	switch {
	case !tr.asks(j):
		return "it is paused or admitted, or its time has not come"
	case tr.find(func(other *storedJob) bool { return other.Holds && j.conflicts(other) }) != nil:
		return "its lock is held"
	case !j.Placeless && taken >= tr.opts.Places:
		return "no place is free"
	case !j.Holds && tr.find(func(other *storedJob) bool {
		return tr.asks(other) && !other.Holds && other.Priority <= -19 && other.precedes(j) && j.conflicts(other)
	}) != nil:
		tr.reached["blocked"]++
		return "its lock is due to another"
	default:
		return ""
	}
}

func (tr *trial) contends(j *storedJob) bool {
	return tr.find(func(other *storedJob) bool {
		return other != j && slices.ContainsFunc(j.Locks, func(a batch.Lock) bool {
			return slices.ContainsFunc(other.Locks, func(b batch.Lock) bool { return a.Name() == b.Name() })
		})
	}) != nil
}

// ages returns the earliest that a job may next rise, if it may.
func (tr *trial) ages(j *storedJob) (time.Time, bool) {
	from := j.Since
	if j.NotBefore.After(from) {
		from = j.NotBefore
	}
	return from.Add(aging), tr.asks(j) && len(j.Locks) > 0 && !j.Holds && j.Priority > -19
}

// isLifted reports whether a job that waits for a place gets the priority of one that has aged past it.
func (j *storedJob) isLifted(overtaker *storedJob, d Decision) bool {
	wasFirst := cmp.Or(j.Given-overtaker.Given, cmp.Compare(j.JID, overtaker.JID)) < 0
	return j.State == ForPlace && wasFirst && d.Priority == overtaker.Priority && d.Priority < j.Priority
}

func (tr *trial) store(d Decision) error {
	j := tr.find(func(j *storedJob) bool { return j.JID == d.JID })
	overtaker := tr.lastAdmitted
	tr.lastAdmitted = nil
	switch {
	case j == nil:
		return errors.New("the job was canceled")
	case d.Aged && overtaker != nil && j.isLifted(overtaker, d):
		j.Priority = d.Priority
		j.Since = tr.now
		tr.reached["lifted"]++
		return nil
	case d.Aged:
		if due, ages := tr.ages(j); !ages || due.After(tr.now) || !tr.contends(j) || d.Priority != j.Priority-1 {
			return fmt.Errorf("%+v must not age", j)
		}
		j.Priority = d.Priority
		j.Since = tr.now
		if j.Priority == -19 {
			tr.reached["aged to blocking"]++
		}
		return nil
	case d.State == j.State:
		return errors.New("that is no news")
	case d.State == Admitted:
		if obstacle := tr.obstacle(j); obstacle != "" {
			return errors.New(obstacle)
		}
		first := tr.find(func(other *storedJob) bool { return other.precedes(j) && tr.obstacle(other) == "" })
		if first != nil {
			return fmt.Errorf("%+v comes first", first)
		}
		overtaken := func(other *storedJob) bool { return tr.asks(other) && other.precedes(j) && j.conflicts(other) }
		if tr.find(overtaken) != nil {
			tr.reached["overtook"]++
		}
		j.Holds = true
		tr.lastAdmitted = j
	}
	j.State = d.State
	tr.reached[string(d.State)]++
	return nil
}

// settled checks that a whole step has left nothing undone, and will be woken in time.
func (tr *trial) settled(wakeAt time.Time) error {
	for _, j := range tr.jobs {
		due, timed := tr.ages(j)
		if j.State == ForTime {
			due = j.NotBefore
			timed = true
		}
		switch {
		case tr.obstacle(j) == "":
			return fmt.Errorf("%+v waits for nothing", j)
		case (j.State == Suspended) != j.paused:
			return fmt.Errorf("%+v has the wrong state", j)
		case j.State == ForTime && wakeAt.After(due),
			timed && (!wakeAt.After(tr.now) || j.State != ForTime && wakeAt.After(tr.now.Add(aging))):
			return fmt.Errorf("%+v is due at %s, and the queue wakes at %s", j, due, wakeAt)
		}
	}
	if decisions, _ := tr.q.Step(tr.now); len(decisions) > 0 {
		return fmt.Errorf("nothing has changed, and it decides %+v", decisions)
	}
	return nil
}
