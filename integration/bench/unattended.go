package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

const (
	manySchedules = 10_000
	idleTime      = 30 * time.Second
	firings       = 60
)

func (f *fleet) apply(documents string, flags ...string) {
	path := filepath.Join(f.dir, "catalog.yaml")
	check(os.WriteFile(path, []byte(documents), 0o600))
	finish(f.command("brine", append([]string{"catalog", "apply", path}, flags...)...))
}

func (f *fleet) jobs() []bus.Record { return must(f.client.Jobs(context.Background(), 10_000)) }

// benchSchedules compares a master that has many schedules, none of them due, with a master that has none.
func benchSchedules(b *bench) {
	many, none := b.newFleet(), b.newFleet()
	many.addMinions(1)
	none.addMinions(1)
	const ping = "{kind: runbook, name: ping, job: {tgt: m01, fun: test.ping}}\n"
	var documents strings.Builder
	documents.WriteString(ping)
	month := time.Now().AddDate(0, 6, 0).Month()
	for i := range manySchedules {
		const schedule = "{kind: schedule, name: s%d, cron: '%d %d %d %d *', timezone: Europe/Berlin, runbook: ping}\n"
		documents.WriteString("---\n")
		fmt.Fprintf(&documents, schedule, i, i%60, i/60%24, i/1440+1, month)
	}
	applying := measure(many.daemons, func() { many.apply(documents.String()) })
	report("Applying 10000 schedules", applying.String(), "", 0, 0)

	time.Sleep(5 * time.Second) // For what the apply has left to do.
	before := []time.Duration{many.master().cpu(), none.master().cpu()}
	time.Sleep(idleTime)
	idle := func(f *fleet, before time.Duration) (percent float64, text string) {
		percent = 100 * float64(f.master().cpu()-before) / float64(idleTime)
		return percent, fmt.Sprintf("%.2f%% of a core, %.0f MiB", percent, f.master().memory("VmRSS"))
	}
	percent, text := idle(many, before[0])
	_, baseline := idle(none, before[1])
	report("An idle master with them; the ratio is to 1% of a core", text, "with none: "+baseline, percent, 1)

	for _, f := range []*fleet{many, none} {
		f.apply(ping + "---\n{kind: schedule, name: often, every: 1s, runbook: ping}")
	}
	time.Sleep((firings + 2) * time.Second)
	worst, text := delays(many.jobs())
	_, baseline = delays(none.jobs())
	report("From a due time until its job is stored and running; the ratio is of the most to 100 ms",
		text, "with no others: "+baseline, float64(worst)/float64(100*time.Millisecond), 1)
}

// delays goes by each job's start, which follows the sync of its submission and a ping.
func delays(jobs []bus.Record) (worst time.Duration, text string) {
	var all []time.Duration
	for _, job := range jobs {
		if !job.Started.IsZero() {
			all = append(all, job.Started.Sub(job.Cause.At.Time))
		}
	}
	worst = slices.Max(all)
	return worst, fmt.Sprintf("p50 %s, most %s (%d jobs)", percentile(all, 50), worst, len(all))
}

// benchTriggers has a whole fleet enrol at once.
func benchTriggers(b *bench) {
	f := b.newFleet()
	f.awaitUp(0)
	f.apply("{kind: runbook, name: ping, job: {tgt: '*', batch: 200, fun: test.ping}}\n---\n" +
		"{kind: trigger, name: new, when: minion.enrolled, runbook: ping}")
	began := time.Now()
	f.addSwarms(agentsPerSwarm, f.address)
	enrolling := round(time.Since(began))
	ok := 0
	await("every minion has had its job", func() bool {
		ok = 0
		for _, job := range f.jobs() {
			ok += job.Counts[batch.OK]
		}
		return ok >= agentsPerSwarm
	})
	result := fmt.Sprintf("%d jobs with %d targets ok", len(f.jobs()), ok)
	report(fmt.Sprintf("A trigger for %d minions that enrol in %s", agentsPerSwarm, enrolling), result, "", 0, 0)
}
