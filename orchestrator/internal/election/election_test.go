package election

import (
	"errors"
	"strings"
	"testing"
	"time"
)

func TestLeaseNeedsThePickAndARecentMajority(t *testing.T) {
	picked := true
	now := time.Unix(1e9, 0)
	e := New(Heartbeat{Name: "a"}, 3, func() bool { return picked })
	e.hear(now, Heartbeat{Name: "a"})
	if err := e.Holds(now); err == nil || !strings.Contains(err.Error(), "reaches 1 of 3") {
		t.Errorf("alone: %v", err)
	}
	e.hear(now, Heartbeat{Name: "b"})
	if e.Holds(now.Add(lease-1)) != nil || e.Holds(now.Add(lease)) == nil {
		t.Error("the lease does not last as long as it should")
	}
	picked = false
	if !errors.Is(e.Holds(now), ErrNotPicked) {
		t.Error("it holds without the pick")
	}
}

func TestStandingFollowsTheLeaderAndItsLoss(t *testing.T) {
	now := time.Unix(1e9, 0)
	e := New(Heartbeat{Name: "a"}, 3, func() bool { return false })
	e.hear(now, Heartbeat{Name: "b", Leading: true})
	if s := e.Standing(now); s.Leader != "b" || s.Reason != "" || len(e.KeysChanged) != 1 {
		t.Errorf("got %+v", s)
	}
	now = now.Add(2 * lostAfter)
	e.hear(now, Heartbeat{Name: "c", Fault: "its disk is full"})
	e.check(now)
	s := e.Standing(now)
	if s.Leader != "" || s.Reason != "c: its disk is full" || s.Masters[1].Up || len(e.Lost) != 1 {
		t.Errorf("got %+v", s)
	}
}

func TestAMasterIsBehindUntilItSaysOtherwise(t *testing.T) {
	now := time.Unix(1e9, 0)
	e := New(Heartbeat{Name: "a", Format: 2}, 3, func() bool { return true })
	expect := func(want string) {
		t.Helper()
		if err := e.Behind(2); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	e.hear(now, Heartbeat{Name: "b", Format: 2})
	expect("of 3 masters only a and b have said")
	e.hear(now, Heartbeat{Name: "c"})
	expect("older on c;")
	e.check(now.Add(time.Hour))
	expect("older on c;") // Though it is down.
	e.hear(now, Heartbeat{Name: "c", Format: 2})
	e.check(now.Add(time.Hour))
	expect("") // Though it is down.
	e.hear(now, Heartbeat{Name: "c"})
	expect("older on c;") // It was downgraded.
	e.check(now.Add(time.Hour))
	e.hear(now, Heartbeat{Name: "d", Format: 2})
	expect("") // It was replaced.
}
