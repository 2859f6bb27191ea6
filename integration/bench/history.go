package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
)

const (
	storedJobs = 40_000
	// historyGoal is the most CPU time for a query, the CLI's included.
	historyGoal = 200 * time.Millisecond
)

// benchHistory queries a master that has many jobs. No two have the same text, so that none shares memory.
func benchHistory(b *bench) {
	f := b.newFleet()
	f.addSwarms(100, f.address)
	stranger := filepath.Join(f.dir, "stranger.yaml")
	finish(f.command("brine", "users", "add", "stranger", "--allow", "*:test.*", "--profile-out", stranger))
	long := must(f.client.Submit(context.Background(), longJob())).JID
	jids := f.storeJobs()
	stored := time.Now()
	time.Sleep(11 * time.Second) // For the jobs to leave memory, and for one sweep.
	f.ping("s0-001")

	list := func(flags ...string) func() sample {
		return func() sample { return f.query(0, append([]string{"jobs", "list"}, flags...)...) }
	}
	lastEntry := func() sample {
		age := time.Since(stored.Add(5 * time.Second)).Round(time.Second)
		return f.query(1, "audit", "--newer-than", age.String())
	}
	work := fmt.Sprintf("With %d jobs, ", storedJobs)
	filters := []string{"--status=canceled", "--user=x*", "--fun=pkg.*", "--minion=db*", "--search=absent"}
	for _, filter := range filters {
		reportQuery(work+"`jobs list "+filter+"` finds none", alternate(list(filter))[0])
	}
	reportQuery(work+"`jobs list` by a user who may see none", alternate(list("--profile", stranger))[0])
	reportQuery(work+"`audit --newer-than` finds the last entry", alternate(lastEntry)[0])
	for _, place := range []int{0, storedJobs / 2, storedJobs - 1} {
		reportQuery(fmt.Sprint(work, "the first `jobs.events` of job ", place+1), f.firstPage(jids[place]))
	}
	reportQuery(work+"a full page of a job that ran beside them, one call at a time", f.firstPage(long))

	f.master().kill()
	f.startMaster()
	f.awaitUp(100)
	reportQuery("The first `jobs list --search=absent` after a restart", list("--search=absent")())
	reportQuery("The second", list("--search=absent")())
	reportQuery("The first `audit --newer-than` after that", lastEntry())
}

// longJob has one call under way at a time, so that its log is of many small records, far apart.
func longJob() batch.Spec {
	calls := slices.Repeat([]batch.Call{{Fun: "test.ping"}}, 10)
	return batch.Spec{Target: batch.Target{"*"}, Batch: "1", Calls: calls}
}

// firstPage measures the master and the client.
func (f *fleet) firstPage(jid string) sample {
	errEnough := errors.New("a page has come")
	return measure(f.daemons[:1], func() {
		_, err := f.client.Replay(context.Background(), jid, func(client.Update) error { return errEnough })
		if !errors.Is(err, errEnough) {
			panic(fmt.Sprint("no event has come: ", err))
		}
	})
}

// storeJobs returns the jids, roughly the oldest first.
func (f *fleet) storeJobs() []string {
	const submitters = 200
	ctx := context.Background()
	jids := make([]string, storedJobs)
	var all sync.WaitGroup
	for first := range submitters {
		all.Go(func() {
			for i := first; i < storedJobs; i += submitters {
				spec := batch.Spec{
					Target: batch.Target{fmt.Sprintf("s0-%03d", i%100+1)},
					Call:   batch.Call{Fun: "test.echo", Arg: []any{fmt.Sprint("systemctl restart app-", i)}},
				}
				jids[i] = must(f.client.Submit(ctx, spec)).JID
			}
		})
	}
	all.Wait()
	await("all have ended", func() bool {
		return len(must(f.client.FindJobs(ctx, bus.ListRequest{Unfinished: true, Limit: 1}))) == 0
	})
	return jids
}

// query measures the master and the CLI, whose output must tell of so many jobs.
func (f *fleet) query(jobs int, args ...string) sample {
	cmd := f.command("brine", append(args, "--out", "json")...)
	cmd.Stderr = os.Stderr
	return measure(f.daemons[:1], func() {
		if output := string(must(cmd.Output())); strings.Count(output, `"jid"`) != jobs {
			panic(fmt.Sprintf("%v has printed %.500s", args, output))
		}
	})
}

func reportQuery(work string, s sample) {
	report(work, s.String(), historyGoal.String()+" of CPU", float64(s.cpu)/float64(historyGoal), 1)
}
