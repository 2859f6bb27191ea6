package render

import (
	"strings"
	"testing"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

func TestVerdictNamesWhoWasNotOK(t *testing.T) {
	record := mixedJob()
	expectText(t, verdict(record, false),
		"Job 1 took 2.3s: 2 ok, 1 failed: web1; 1 timedout: web3; 1 down: web4 (stopped past max_failures of 1)")

	record.Reason = "1 ok"
	record.Counts = batch.Counts{batch.OK: 1}
	record.Minions = map[string]*bus.MinionRecord{"a": {Outcome: batch.OK}}
	expectText(t, verdict(record, false), "Job 1 took 2.3s: 1 ok")
	expectText(t, verdict(record, true), "Job 1 took 2.3s: \x1b[32m1 ok\x1b[0m")

	record.Reason = "no machines: none came"
	record.Minions = nil
	expectText(t, verdict(record, false), "Job 1 took 2.3s: no machines: none came")

	record.Flow = &bus.FlowInfo{}
	expectText(t, verdict(record, false), "Job 1 took 2.3s: error, no machines: none came")
}

func TestDurationsAreRounded(t *testing.T) {
	expectText(t, brief(-time.Second).String(), "0s")
	expectText(t, brief(12345*time.Microsecond).String(), "12ms")
	expectText(t, brief(61600*time.Millisecond).String(), "1m2s")
}

func TestSaltSummary(t *testing.T) {
	var got strings.Builder
	saltSummary(&got, mixedJob())
	expectGolden(t, "salt-summary", got.String())
}

func TestJobHasAHeadingOnlyForPeople(t *testing.T) {
	record := mixedJob()
	record.Spec.Exclude = batch.Target{"web9"}
	record.Spec.Locks = []batch.Lock{"db", "net:shared"}
	record.Priority = -5
	record.Lineage = bus.Lineage{Parent: "7", Step: "check"}
	record.RetryOf = "0"
	record.Notices = []string{"web5 has no grains"}
	for format, golden := range map[string]string{"txt": "job", "json": "results-json"} {
		out := tempFile(t)
		must(t, Job(out, record, format))
		expectGolden(t, golden, readFile(t, out.Name()))
	}
}
