package render

import (
	"testing"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

func TestWaitingNamesWhoIsInTheWay(t *testing.T) {
	jobs := []bus.JobOf{{JID: "1", User: "a"}, {JID: "2", User: "b"}, {JID: "3", User: "c"}, {JID: "4", User: "d"}}
	expectText(t, Jobs(nil, 0), "-")
	expectText(t, Jobs(jobs, 9), "1 (a), 2 (b), 3 (c) and 6 more")
	expectText(t, Obstacle(bus.Obstacle{}), "")
	expectText(t, Obstacle(bus.Obstacle{HeldBy: jobs}), ", held by 1 (a), 2 (b), 3 (c) and others")
	expectText(t, Obstacle(bus.Obstacle{DueTo: jobs[1]}), ", due to 2 (b)")

	record := &bus.Record{JID: "9", Reason: "waiting for locks"}
	obstacle := bus.Obstacle{Lock: "db", HeldBy: jobs[:1]}
	expectText(t, waiting(record, obstacle), "Job 9 is waiting for locks, held by 1 (a).")
	record.Spec.Locks = []batch.Lock{"db", "net"}
	expectText(t, waiting(record, obstacle), "Job 9 is waiting for locks: first for db, held by 1 (a).")
}
