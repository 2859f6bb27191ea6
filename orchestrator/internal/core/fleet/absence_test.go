package fleet

import (
	"fmt"
	"testing"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

// A churn is a fleet of ephemeral minions, which may be away for ten minutes, beside one that stays.
type churn struct {
	*bench
	up map[string]bool
}

func newChurn(t *testing.T, minions int) *churn {
	c := &churn{bench: newBench(t, true), up: map[string]bool{}}
	c.opts.Connected = func(id, _ string) bool { return c.up[id] }
	terms := bus.TokenTerms{Ephemeral: batch.Duration(10 * time.Minute)}
	if err := c.AddToken(c.now, "secret", c.now.AddDate(1, 0, 0), 1e6, terms); err != nil {
		t.Fatal(err)
	}
	c.join("stays", "")
	for i := range minions {
		c.join(fmt.Sprint("m", i), "secret")
	}
	c.wait(time.Minute)
	return c
}

func (c *churn) join(id, token string) {
	c.Enrol(c.now, Way{}, "key of "+id, bus.Enrolment{ID: id, Token: token})
	c.up[id] = true
}

func (c *churn) wait(d time.Duration) {
	for end := c.now.Add(d); c.now.Before(end); {
		c.now = c.now.Add(c.SurveyInterval())
		c.Survey(c.now)
	}
}

func (c *churn) expectAfter(d time.Duration, minions int) {
	c.Helper()
	c.wait(d)
	if got := len(c.Members()); got != minions {
		c.Fatalf("%d minions have keys, want %d", got, minions)
	}
}

func TestAnEphemeralMinionGoesWithoutATraceAndMayJoinAgain(t *testing.T) {
	c := newChurn(t, 2)
	c.up = map[string]bool{"m0": true}
	c.expectAfter(9*time.Minute, 3)
	c.Heard(c.now, "m1", bus.Report{Agent: "X"}) // It was back, between two surveys.
	c.expectAfter(9*time.Minute, 3)
	c.expectAfter(2*time.Minute, 2)
	c.expectAfter(time.Hour, 2)
	c.restart()
	if c.Member("stays") == nil || c.minions["m1"] != nil {
		t.Errorf("the fleet has %v", c.minions)
	}
	c.ask("key of m1", "m1", "secret", bus.KeyAccepted)
}

func TestOnlyTimeInWhichAMasterCouldHearCounts(t *testing.T) {
	c := newChurn(t, 1)
	c.up["m0"] = false
	left := c.now
	c.expectAfter(5*time.Minute+10*time.Second, 2)

	c.now = c.now.Add(24 * time.Hour) // No master runs.
	c.restart()
	c.expectAfter(time.Minute, 2)
	c.now = c.now.Add(24 * time.Hour) // The leader is stalled.
	c.expectAfter(time.Minute, 2)
	c.up["stays"] = false // It is cut off from all minions.
	c.expectAfter(time.Hour, 2)
	if late := c.LastSeen(c.now, "m0").Sub(left); late < 0 || late > time.Second {
		t.Errorf("it was last seen %s after it left", late)
	}

	c.up["stays"] = true
	c.expectAfter(3*time.Minute, 2)
	c.expectAfter(time.Minute, 1)
}

func TestAPartitionTakesATenthOfTheFleetAtATime(t *testing.T) {
	c := newChurn(t, 99)
	c.up = map[string]bool{"stays": true}
	c.expectAfter(11*time.Minute, 90)
	c.expectAfter(10*time.Minute, 80)
	if c.Overdue() != 79 {
		t.Errorf("%d are overdue", c.Overdue())
	}
	for i := range 30 { // Each takes the place of one that is overdue.
		c.join(fmt.Sprint("new", i), "secret")
	}
	c.expectAfter(time.Second, 80)
	c.expectAfter(time.Hour, 31)
}

func TestFailoversDeleteNoMoreOfAPartitionedFleet(t *testing.T) {
	c := newChurn(t, 99)
	c.up = map[string]bool{"stays": true}
	c.expectAfter(11*time.Minute, 90)
	for range 5 {
		c.restart()
		c.expectAfter(time.Minute, 90)
	}
	c.expectAfter(10*time.Minute, 81)
}
