package queue

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/brine/brine/batch"
)

func submit(q *Queue, now time.Time, jid string, priority int, locks ...batch.Lock) {
	q.Add(Job{JID: jid, Priority: priority, Given: priority, Locks: locks, Since: now})
	q.Resume(now, jid)
}

func TestStreamOfUrgentSharedHoldersStarvesNobody(t *testing.T) {
	q := New(Options{Places: 10, Aging: aging})
	now := epoch
	submit(q, now, "reader 0000", -19, "db:shared")
	submit(q, now, "a writer", 0, "db")
	// A reader comes every second, and the one before it ends only then, so the lock is never free by chance.
	for i := 1; i < 1000; i++ {
		submit(q, now, fmt.Sprintf("reader %04d", i), -19, "db:shared")
		q.Step(now)
		q.Remove(fmt.Sprintf("reader %04d", i-1))
		if decisions, _ := q.Step(now); slices.Contains(decisions, Decision{JID: "a writer", State: Admitted}) {
			if waited := now.Sub(epoch); waited != 19*aging {
				t.Errorf("the writer waited for %s", waited)
			}
			return
		}
		now = now.Add(time.Second)
	}
	t.Error("the writer starved")
}

func TestReleaseDecidesOfTheNextJobAlone(t *testing.T) {
	q := New(Options{Places: 1, Aging: aging})
	for i := range 1000 {
		submit(q, epoch, fmt.Sprintf("%04d", i), 0, "db")
	}
	q.Step(epoch)
	submit(q, epoch, "urgent", -1)
	q.Remove("0000")
	want := []Decision{{JID: "urgent", State: Admitted}, {JID: "0001", State: ForPlace}}
	if got, _ := q.Step(epoch); !slices.Equal(got, want) {
		t.Errorf("it decided %.200v", got)
	}
}

func TestResumedHolderTakesTheNextPlace(t *testing.T) {
	q := New(Options{Places: 1, Aging: aging})
	submit(q, epoch, "holder", 19, "db")
	q.Step(epoch)
	q.Suspend("holder")
	submit(q, epoch, "routine 1", -1)
	submit(q, epoch, "routine 2", -1)
	submit(q, epoch, "urgent", -20, "db")
	q.Step(epoch)
	q.Resume(epoch, "holder")
	q.Remove("routine 1")
	if got, _ := q.Step(epoch); !slices.Equal(got, []Decision{{JID: "holder", State: Admitted}}) {
		t.Errorf("it decided %v", got)
	}
}

func TestLockThatNobodyElseWantsIsNoWayAhead(t *testing.T) {
	q := New(Options{Places: 1, Aging: aging})
	submit(q, epoch, "running", -20)
	submit(q, epoch, "routine", 0, "its own")
	q.Step(epoch)
	if got, _ := q.Step(epoch.Add(aging)); len(got) > 0 {
		t.Errorf("it decided %v", got)
	}
}

func TestStreamOfJobsThatAgeStarvesNoJobWithoutLocks(t *testing.T) {
	q := New(Options{Places: 1, Aging: aging})
	now := epoch
	name := func(i int) string { return fmt.Sprintf("%04d", i) }
	for i := range 3 {
		submit(q, now, name(i), 0, "db")
	}
	submit(q, now, name(3), 0)
	q.Step(now)
	// Each job runs for long enough that those behind it age.
	running := name(0)
	for i := 4; i < 8; i++ {
		submit(q, now, name(i), 0, "db")
		now = now.Add(aging)
		q.Step(now)
		q.Remove(running)
		decisions, _ := q.Step(now)
		running = decisions[slices.IndexFunc(decisions, func(d Decision) bool { return d.State == Admitted })].JID
		if running == name(3) {
			return
		}
	}
	t.Error("the job without locks starved")
}
