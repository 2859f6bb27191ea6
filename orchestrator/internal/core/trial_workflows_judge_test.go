package core

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/workflow"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// flowCases are texts in a job's log that show that a case was reached.
var flowCases = []string{
	"undo", "rolled back", "superseded", "preceding step failed", "no minion is left", "waiting", "paused",
	"within a limit", "not ok on",
}

// A judgedJob is what the journal has said of a job so far.
type judgedJob struct {
	joblog.Submission
	status   batch.Status
	admitted bool
	stopped  bool
	undoing  bool
	children map[string]bool
	passed   map[string]bool
}

func (tr *flowTrial) judge(stored journal.Write) {
	jid := joblog.JIDOf(stored.Subject)
	if _, isSubmission := joblog.RequestIn(stored.Subject); isSubmission {
		j := &judgedJob{children: map[string]bool{}, passed: map[string]bool{}}
		tr.must(bus.Decode(stored.Data, &j.Submission))
		tr.jobs[jid] = j
		if j.Parent == "" {
			tr.roots = append(tr.roots, jid)
		} else {
			tr.judgeStart(j, tr.jobs[j.Parent])
		}
	}
	if stored.Subject == joblog.LogSubject(jid) {
		for e, err := range joblog.Entries(stored.Data) {
			tr.must(err)
			tr.judgeEntry(tr.jobs[jid], e)
		}
	}
}

func (tr *flowTrial) outermost(j *judgedJob) *judgedJob {
	for j.Parent != "" {
		j = tr.jobs[j.Parent]
	}
	return j
}

func (tr *flowTrial) superseded(j *judgedJob) bool {
	return tr.outermost(j).JID != tr.roots[len(tr.roots)-1]
}

// rootOf returns the workflow that a step converges with: the outermost, or its rollback.
func (tr *flowTrial) rootOf(j *judgedJob) *judgedJob {
	for j.Parent != "" && j.Step != "(rollback)" {
		j = tr.jobs[j.Parent]
	}
	return j
}

// within reports whether a job is another, or one of its steps at any depth.
func (tr *flowTrial) within(inner, outer *judgedJob) bool {
	for inner != nil && inner != outer {
		inner = tr.jobs[inner.Parent]
	}
	return inner != nil
}

func (tr *flowTrial) judgeStart(j, parent *judgedJob) {
	if parent.children[j.Step] || parent.stopped || parent.status.Ended() || !parent.admitted || tr.superseded(j) {
		tr.failf("step %s of job %s starts twice, or while its workflow may not run", j.Step, parent.JID)
	}
	parent.children[j.Step] = true
	tr.judgeLimit(j)
	tr.judgeOverlap(j, parent)
	needs := slices.Collect(maps.Keys(parent.Flow.Plan.Workflow.Steps)) // An undo comes after them all.
	if s := parent.Flow.Plan.Workflow.Steps[j.Step]; s != nil {
		needs = s.Needs
	} else if !strings.HasPrefix(j.Step, "undo:") {
		needs = nil
	}
	if slices.ContainsFunc(needs, func(need string) bool { return !parent.passed[need] }) {
		tr.failf("step %s of job %s starts before its needs %v", j.Step, parent.JID, needs)
	}
	switch root := tr.rootOf(j); {
	case j.Flow != nil:
		tr.reached["nested"]++
	case j.Spec.Fun == "remove":
		root.undoing = true
	case root.undoing:
		tr.failf("step %s of job %s starts after an undo", j.Step, parent.JID)
	}
}

// judgeOverlap holds a step against the unfinished steps of the job that its workflow has begun beside.
func (tr *flowTrial) judgeOverlap(j, parent *judgedJob) {
	for _, old := range tr.jobs {
		if parent.Flow.Beside == "" || old.Parent != parent.Flow.Beside || old.status.Ended() {
			continue
		}
		tr.reached["beside"]++
		now := &parent.Flow.Plan.Workflow
		before := &tr.jobs[old.Parent].Flow.Plan.Workflow
		related := needs(now, j.Step, old.Step) || needs(now, old.Step, j.Step) || needs(before, old.Step, j.Step)
		if related || now.Steps[j.Step] == nil || now.Steps[old.Step] == nil {
			tr.failf("step %s of job %s starts beside step %s of job %s", j.Step, parent.JID, old.Step, old.Parent)
		}
	}
}

// needs reports whether a step is another, or needs it at any distance.
func needs(w *workflow.Workflow, name, other string) bool {
	leadsThere := func(need string) bool { return needs(w, need, other) }
	return name == other || w.Steps[name] != nil && slices.ContainsFunc(w.Steps[name].Needs, leadsThere)
}

// judgeLimit holds a step, at any depth, against the limit of the outermost workflow.
func (tr *flowTrial) judgeLimit(j *judgedJob) {
	scope := tr.outermost(j).Flow.Plan.Scope
	for _, id := range j.Plan.Targets {
		if scope != nil && !slices.Contains(scope.Minions, id) {
			tr.failf("step %s of job %s is for %s, which is outside the limit", j.Step, j.Parent, id)
		}
	}
}

func (tr *flowTrial) judgeEntry(j *judgedJob, e joblog.Entry) {
	said := fmt.Sprint(e.Kind, e.Status, e.Reason, e.Flow.Step, e.Flow.Record.Reason)
	for _, text := range flowCases {
		tr.reached[text] += strings.Count(said, text)
	}
	switch e.Kind {
	case joblog.Placed:
		if e.Status == batch.StatusRunning && !j.admitted {
			j.admitted = true
			tr.judgeAdmission(j)
		}
	case batch.Stopped:
		j.stopped = true
	case batch.Done:
		j.status = e.Status
		for _, other := range tr.jobs {
			if other.Parent == j.JID && !other.status.Ended() {
				tr.failf("job %s ends before its step %s", j.JID, other.Step)
			}
		}
	case traversal.Stepped:
		j.passed[e.Flow.Step] = e.Flow.Record.Status == batch.StatusSuccess
		if e.Flow.Record.Kept {
			tr.reached["kept"]++
		}
	default:
	}
}

func (tr *flowTrial) judgeAdmission(j *judgedJob) {
	if tr.superseded(j) {
		tr.failf("job %s leaves the queue though it is superseded", j.JID)
	}
	for _, other := range tr.jobs {
		if tr.within(j, other) || !other.admitted || other.status.Ended() {
			continue
		}
		isBeside := j.Flow != nil && j.Flow.Beside == tr.outermost(other).JID
		if j.Parent == "" && !isBeside || conflict(j.Spec.Locks, other.Spec.Locks) {
			tr.failf("job %s runs beside job %s", j.JID, other.JID)
		}
	}
	if scope := tr.jobs[j.Scope]; scope != nil {
		held := scope.Spec.Locks
		for _, lock := range j.Spec.Locks {
			if !slices.Contains(held, batch.Lock(lock.Name())) && !slices.Contains(held, lock) {
				tr.failf("job %s takes %s, which its workflow does not hold for it", j.JID, lock)
			}
		}
	}
}
