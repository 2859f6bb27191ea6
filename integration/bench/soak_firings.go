package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
)

type soakSchedule struct {
	name  string
	every int64 // Seconds.
	// overlap is "queue" for a schedule that has no excuse for a miss.
	overlap string
	job     string
}

// markers is how many agents write a mark for each job of the schedule "mark".
const markers = 4

const markCommand = "echo $BRINE_JID $BRINE_MINION_ID >>MARKS"

// The schedules are often due together, and then want more slots than the policy has.
var soakSchedules = []soakSchedule{
	{"all", 20, "queue", "tgt: 's0-*', batch: 30, fun: test.sleep, arg: [0.1]"},
	{"half", 10, "skip", "tgt: 's0-1*', batch: 30, fun: test.sleep, arg: [0.1]"},
	{"mark", 10, "queue", "tgt: 's0-00[1-4]', batch: 2, fun: cmd.run, arg: ['" + markCommand + "']"},
}

func soakCatalog(marks string) string {
	documents := []string{"{kind: policy, name: room, tgt: 's0-*', max_unavailable: {total: 20%}}"}
	for _, s := range soakSchedules {
		const schedule = "{kind: schedule, name: %s, runbook: %[1]s, every: %ds, overlap: %s}"
		documents = append(documents,
			fmt.Sprintf("{kind: runbook, name: %s, job: {%s}}", s.name, strings.ReplaceAll(s.job, "MARKS", marks)),
			fmt.Sprintf(schedule, s.name, s.every, s.overlap))
	}
	return strings.Join(documents, "\n---\n")
}

type dueTime struct {
	schedule string
	at       int64
}

// A firing is what has been seen of one due time.
type firing struct {
	jobs map[string]bus.Record
	// misses are by the time of their entries in the audit trail.
	misses map[int64]bus.DueTime
}

// A firingLog gathers what becomes of each due time, before retention drops that.
type firingLog struct {
	marks      string
	begin, end time.Time
	lastRead   time.Time
	seen       map[dueTime]firing
}

func newFiringLog(marks string) *firingLog {
	return &firingLog{marks: marks, begin: time.Now(), lastRead: time.Now(), seen: map[dueTime]firing{}}
}

func (l *firingLog) of(due dueTime) firing {
	if l.seen[due].jobs == nil {
		l.seen[due] = firing{map[string]bus.Record{}, map[int64]bus.DueTime{}}
	}
	return l.seen[due]
}

func (l *firingLog) read(ctx context.Context, c *client.Client) error {
	began := time.Now()
	jobs, err := c.FindJobs(ctx, bus.ListRequest{})
	if err != nil {
		return err
	}
	for _, job := range jobs {
		l.of(dueTime{job.Cause.Name, job.Cause.At.Unix()}).jobs[job.JID] = job
	}
	age := batch.Duration(time.Since(l.lastRead) + time.Minute)
	request := bus.AuditRequest{Action: "schedules.miss", NewerThan: age}
	err = c.Audit(ctx, request, func(e bus.AuditEntry) error {
		for at := e.Miss.At.Unix(); at <= max(e.Miss.Until.Unix(), e.Miss.At.Unix()); at++ {
			l.of(dueTime{e.Name, at}).misses[e.Time.UnixMicro()] = *e.Miss
		}
		return nil
	})
	if err == nil {
		l.lastRead = began
	}
	return err
}

// dueTimes are worked out from the clock, and not taken from the masters.
func (l *firingLog) dueTimes(s soakSchedule) (times []dueTime) {
	for at := (l.begin.Unix()/s.every + 1) * s.every; at <= l.end.Unix(); at += s.every {
		times = append(times, dueTime{s.name, at})
	}
	return times
}

func (l *firingLog) isSettled() bool {
	for _, s := range soakSchedules {
		if slices.ContainsFunc(l.dueTimes(s), func(due dueTime) bool { return l.of(due).isOpen() }) {
			return false
		}
	}
	return true
}

func (f firing) isOpen() bool {
	for _, job := range f.jobs {
		if !job.Status.Ended() {
			return true
		}
	}
	return len(f.jobs)+len(f.misses) == 0
}

// fault says what is wrong with a firing, if anything is.
func (f firing) fault(s soakSchedule, marks map[string]int) string {
	switch {
	case len(f.jobs)+len(f.misses) != 1:
		return fmt.Sprintf("it has %d jobs and %d misses", len(f.jobs), len(f.misses))
	case len(f.misses) > 0 && s.overlap == "queue":
		return fmt.Sprint("it was missed: ", f.misses)
	}
	for jid, job := range f.jobs {
		switch {
		case !job.Status.Ended():
			return fmt.Sprintf("job %s is still %s: %s", jid, job.Status, job.Reason)
		case job.Ended.Sub(job.Cause.At.Time) > soakPatience:
			return fmt.Sprintf("job %s ended only at %s", jid, job.Ended)
		case s.name == "mark" && job.Status == batch.StatusSuccess && marks[jid] != markers:
			return fmt.Sprintf("job %s has succeeded with %d marks", jid, marks[jid])
		}
	}
	return ""
}

// readMarks counts the marks of each job.
func (l *firingLog) readMarks() (counts map[string]int, faults []string) {
	counts = map[string]int{}
	seen := map[string]bool{}
	for line := range strings.Lines(string(must(os.ReadFile(l.marks)))) {
		if seen[line] {
			faults = append(faults, "a command has run twice: "+strings.TrimSpace(line))
		}
		seen[line] = true
		jid, _, _ := strings.Cut(line, " ")
		counts[jid]++
	}
	return counts, faults
}

// judge reports each schedule, and returns the faults.
func (l *firingLog) judge() []string {
	marks, faults := l.readMarks()
	for _, s := range soakSchedules {
		times := l.dueTimes(s)
		var succeeded, missed int
		var slowest time.Duration
		for _, due := range times {
			f := l.of(due)
			if fault := f.fault(s, marks); fault != "" {
				faults = append(faults, fmt.Sprintf("%s at %s: %s", s.name, time.Unix(due.at, 0).UTC(), fault))
			}
			missed += len(f.misses)
			for _, job := range f.jobs {
				slowest = max(slowest, job.Ended.Sub(job.Cause.At.Time))
				if job.Status == batch.StatusSuccess {
					succeeded++
				} else {
					fmt.Fprintf(os.Stderr, "A job of %s is %s: %s; %s\n", s.name, job.Status, job.Reason, job.Counts)
				}
			}
		}
		if succeeded*2 < len(times) {
			faults = append(faults, "most due times of "+s.name+" have no job that has succeeded")
		}
		const result = "%d due, %d succeeded, %d missed on record; the latest ended %s after its time"
		report(fmt.Sprintf("The schedule `%s`: every %d s, `overlap: %s`", s.name, s.every, s.overlap),
			fmt.Sprintf(result, len(times), succeeded, missed, round(slowest)), "", 0, 0)
	}
	return faults
}
