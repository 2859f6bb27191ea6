package batch

import (
	"fmt"
	"strings"
)

// An Outcome is where a target stands in a batch.
type Outcome string

// A target is Pending, then perhaps Running, and then has one of the others for good.
const (
	Pending     Outcome = "pending"
	Running     Outcome = "running"
	OK          Outcome = "ok"          // It returned with retcode 0.
	Failed      Outcome = "failed"      // It returned with another retcode.
	Interrupted Outcome = "interrupted" // Its machine or supervisor died, so the result is unknown.
	TimedOut    Outcome = "timedout"    // It fell silent, and may still be running.
	Down        Outcome = "down"        // It was not there, and ran nothing.
	Skipped     Outcome = "skipped"     // The job stopped before its turn.
	Held        Outcome = "held"        // It was under a hold at its turn, and ran nothing.
)

// failure reports whether the outcome counts against max_failures.
func (o Outcome) failure() bool { return o == Failed || o == Interrupted || o == TimedOut }

// Counts says how many targets have each outcome. It holds no zeros.
type Counts map[Outcome]int

// Move counts a target that went from one outcome to another. An empty
// outcome stands for not being a target.
func (c Counts) Move(from, to Outcome) {
	c[from]--
	if c[from] <= 0 {
		delete(c, from)
	}
	if to != "" {
		c[to]++
	}
}

// String reads like "8 ok, 1 failed, 1 down".
func (c Counts) String() string {
	var parts []string
	for _, o := range []Outcome{OK, Failed, Interrupted, TimedOut, Down, Skipped, Held, Running, Pending} {
		if c[o] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", c[o], o))
		}
	}
	return strings.Join(parts, ", ")
}

// A Status is where a job stands.
type Status string

// The statuses. A job ends with one of the last three.
const (
	StatusQueued    Status = "queued"  // For its turn among the jobs that run.
	StatusWaiting   Status = "waiting" // For locks, for its time, or for what a policy or a freeze demands.
	StatusRunning   Status = "running"
	StatusPaused    Status = "paused"
	StatusCanceling Status = "canceling"
	StatusSuccess   Status = "success" // Every target is OK, but for some that are Held.
	StatusError     Status = "error"
	StatusCanceled  Status = "canceled"
)

// Ended reports whether the status is final.
func (s Status) Ended() bool { return s == StatusSuccess || s == StatusError || s == StatusCanceled }
