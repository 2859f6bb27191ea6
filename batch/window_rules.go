package batch

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// tally is what the [Rules] are judged by.
type tally struct {
	answered  int    // Minions that were up at the start. Percents of a window or a stage are of these.
	targets   int    // All of them, after any subset.
	waiting   int    // Pending, and up.
	missing   int    // Pending, and not up.
	failures  int    // Counted at the call that fails, before any calls on failure.
	idle      int    // Those that are ok and ran no call, and so prove nothing as canaries.
	silentRun int    // Time-outs and lost reboots since the last return.
	stages    []int  // The canary stages not yet passed, each as a number of minions that must be ok.
	cover     *cover // The stage before those, until it has passed.
	held      []*minion
	closeAt   time.Time // The end of the wait for those that are down, once it has begun.
}

func (w *Window) count(m *minion, sign int) {
	if m.ready() {
		w.waiting += sign
	} else if m.missing() {
		w.missing += sign
	}
}

func (p *Plan) stages(answered int) (stages []int) {
	for _, stage := range p.Canary {
		if n := stage.of(answered); len(stages) == 0 || n > stages[len(stages)-1] {
			stages = append(stages, n)
		}
	}
	return stages
}

// enforce stops the batch if a rule is broken, or else lets it past a canary stage that has succeeded.
func (w *Window) enforce(now time.Time) {
	if w.ending != "" || w.size == 0 || w.slots.Len() == 0 && w.counts[Pending] == 0 {
		return
	}
	if breach := w.breach(); breach.Code != "" {
		w.stop(now, StatusError, breach)
		return
	}
	if w.cover != nil && w.waiting > 0 && w.isCovered() {
		w.pass(now, w.proofs(), w.gaps())
	}
	for w.cover == nil && len(w.stages) > 0 && w.proofs() >= w.stages[0] && w.waiting > 0 {
		w.pass(now, w.stages[0], "")
	}
}

// proofs counts the minions that have run a call, and are ok.
func (w *Window) proofs() int { return w.counts[OK] - w.idle }

func (w *Window) pass(now time.Time, size int, caveat string) {
	passed := Change{Kind: Passed, Reason: fmt.Sprintf("the canary stage of %d has passed", size)}
	if caveat != "" {
		passed.Reason += "; " + caveat
	}
	if w.plan.Approve {
		passed.Status = StatusPaused
		passed.Reason = "paused for approval, as " + passed.Reason
		passed.ReasonCode = ReasonNeedsApproval
	}
	w.record(now, passed)
}

// breach returns the rule that is broken, if any.
func (w *Window) breach() Reason {
	switch p := &w.plan; {
	case (w.cover != nil || len(w.stages) > 0) && w.failures > 0:
		return Reason{ReasonCanaryFailed, "stopped by a failed canary"}
	case w.failures > 0 && p.MaxFailures.exceeded(w.failures, w.targets):
		return Reason{ReasonMaxFailures, fmt.Sprintf("stopped past max_failures of %s", p.MaxFailures)}
	case p.MaxDown != "" && p.MaxDown.exceeded(w.missing+w.counts[Down], w.targets):
		return Reason{ReasonMaxDown, fmt.Sprintf("stopped past max_down of %s", p.MaxDown)}
	case p.MaxFailures == "" && w.silentRun >= max(w.size, 3) && w.waiting > 0:
		return Reason{ReasonTimeoutsInARow, fmt.Sprintf("stopped after %d time-outs in a row", w.silentRun)}
	default:
		return Reason{}
	}
}

// Passes reports whether a batch that has ended with such counts has kept within its budgets, where none counts as 0.
func (r Rules) Passes(counts Counts) bool {
	targets := 0
	for _, n := range counts {
		targets += n
	}
	failures := counts[Failed] + counts[TimedOut] + counts[Interrupted]
	tooManyFailed := cmp.Or(r.MaxFailures, "0").exceeded(failures, targets)
	tooManyDown := cmp.Or(r.MaxDown, "0").exceeded(counts[Down], targets)
	onlyHeld := counts[Held] > 0 && counts[OK] == 0
	return counts[Skipped] == 0 && !onlyHeld && !tooManyDown && !tooManyFailed
}

// requireHosts stops a batch that would need a minion, for run_on, that is not there.
func (w *Window) requireHosts(now time.Time) {
	hostAbsent := func(c Call) bool { return c.RunOn != "" && w.presence(c.RunOn, "") == Absent }
	if i := slices.IndexFunc(w.plan.Calls, hostAbsent); i >= 0 {
		w.hostDown(now, w.plan.Calls[i].RunOn)
	}
}

func (w *Window) hostDown(now time.Time, host string) {
	w.AbortFor(now, Reason{ReasonRunOnDown, fmt.Sprintf("stopped as the run_on minion %s is down", host)})
}

// room returns how many more minions may take a slot.
func (w *Window) room() int {
	room := w.size - w.slots.Len() - len(w.held) - len(w.resting)
	if w.cover == nil && len(w.stages) > 0 {
		room = min(room, w.stages[0]-w.proofs()-w.slots.Len())
	}
	if w.plan.Waves && w.slots.Len()+len(w.resting) > 0 {
		return 0
	}
	return room
}

// lingers reports whether the batch, with nobody else left, still waits for those that are down.
func (w *Window) lingers(now time.Time) bool {
	if w.missing > 0 && w.plan.WaitForDown > 0 && w.closeAt.IsZero() {
		reason := fmt.Sprintf("waiting up to %s for %d down", w.plan.WaitForDown, w.missing)
		w.record(now, Change{Kind: Lingering, Reason: reason})
	}
	return w.missing > 0 && now.Before(w.closeAt)
}
