package batch

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// A Plan is a spec with its targets and defaults settled. It is stored with
// the job, so that a change of config or grains never alters a batch under way.
type Plan struct {
	// Targets are in the order in which they run.
	Targets []string `json:"targets"`
	// Calls are the main calls, their cleanups, and the calls on failure. Cleanup, despite its name, counts the last.
	Calls   []Call `json:"calls"`
	Cleanup int    `json:"cleanup,omitempty"`
	// OwedBy has, for each cleanup, the call that owes it or [EarlierJob].
	OwedBy []int `json:"owed_by,omitempty"`
	// Reverts says that the first call on failure is not the user's, and puts back the files of revert_on_failure.
	Reverts bool `json:"reverts,omitempty"`
	// Unfinished are the targets on which an earlier job has stopped half way, sorted as text. What that job changed
	// may not have been followed up, so if_changed skips nothing there, and its cleanups are paid.
	Unfinished []string `json:"unfinished,omitempty"`
	// SlotDeadline bounds a minion's calls together, but for cleanups and those on failure. Zero is no bound.
	SlotDeadline Duration `json:"slot_deadline,omitempty"`

	Window Size     `json:"window,omitempty"`
	Waves  bool     `json:"waves,omitempty"`
	Delay  Duration `json:"delay,omitempty"`
	Subset int      `json:"subset,omitempty"`
	Rules
	Groups
	NotBefore time.Time `json:"not_before,omitzero"`
	NotAfter  time.Time `json:"not_after,omitzero"`
	// PingTimeout is zero for a batch that starts without a presence ping.
	PingTimeout      Duration `json:"ping_timeout,omitempty"`
	Timeout          Duration `json:"timeout"`
	GatherJobTimeout Duration `json:"gather_job_timeout"`

	// Splay is the longest that a minion waits in its slot before its first call.
	Splay Duration `json:"splay,omitempty"`
	Manner
}

// A Manner is how a minion makes a call.
type Manner struct {
	// SudoUser, if set, is whom commands run as, through sudo.
	SudoUser string `json:"sudo_user,omitempty"`
	// Salt hands the call to salt-call. With Direct that is only for functions that the minion lacks.
	Salt      bool     `json:"salt,omitempty"`
	Direct    bool     `json:"direct,omitempty"`
	Returners []string `json:"returners,omitempty"`
	// FailedCall, for a call on failure, has the name or else the function of the
	// call that failed. TargetLost says that the target is out of reach.
	FailedCall string `json:"failed_call,omitempty"`
	TargetLost bool   `json:"target_lost,omitempty"`
	// Test forbids the call to change anything.
	Test bool `json:"test,omitempty"`
	// Revert stands in place of a function: the minion puts back the files that the job has changed.
	Revert bool `json:"revert,omitempty"`
}

// onlySalt reports whether salt-call gets even the functions that a minion has, and so reads their words itself.
func (m Manner) onlySalt() bool { return m.Salt && !m.Direct }

// Plan settles a valid spec for targets that are already in order. [Plan.Group] and [Plan.Schedule] complete it.
//
// The threshold decides whether a spec with BatchOptional keeps its window: N
// requires at least N targets, -1 as many as the window, and 0 never does.
// The notices tell the user of what they may not expect.
func (s Spec) Plan(targets []string, defaults Tuning, threshold int) (plan Plan, notices []string) {
	gather := cmp.Or(s.GatherJobTimeout, defaults.GatherJobTimeout, Duration(10*time.Second))
	plan = Plan{
		Targets:          targets,
		Cleanup:          len(s.OnFailure),
		SlotDeadline:     s.SlotDeadline,
		Window:           s.Batch,
		Waves:            s.BatchMode == "waves",
		Delay:            s.BatchDelay,
		Subset:           int(s.Subset),
		Rules:            s.Rules,
		PingTimeout:      cmp.Or(s.PingTimeout, defaults.PingTimeout, gather),
		Timeout:          cmp.Or(s.Timeout, defaults.Timeout, Duration(5*time.Second)),
		GatherJobTimeout: gather,
	}
	plan.Splay, plan.Manner = s.Manner(defaults)
	for _, call := range s.AllCalls() {
		if !plan.onlySalt() {
			call, _ = call.Normalized() // Validate names the fault.
		}
		plan.Calls = append(plan.Calls, call.withScriptKeywordsNamed().settled(s.Deadline))
	}
	plan.linkCleanups(len(s.MainCalls()))
	if !s.Test && slices.ContainsFunc(plan.Calls, Call.Reverts) {
		plan.Calls = slices.Insert(plan.Calls, len(plan.Calls)-plan.Cleanup, Call{Fun: fileRevert})
		plan.Cleanup++
		plan.Reverts = true
	}

	n := len(targets)
	if plan.Subset > 0 {
		n = min(n, plan.Subset)
	}
	if threshold == -1 {
		threshold = s.Batch.of(n)
	}
	windowed := !s.BatchOptional || threshold > 0 && n >= threshold
	limit := int(cmp.Or(s.SafeLimit, defaults.SafeLimit))
	switch {
	case (s.Batch == "" || !windowed) && limit > 0 && n >= limit:
		plan.Window = cmp.Or(s.SafeSize, defaults.SafeSize, "8")
		notices = append(notices,
			fmt.Sprintf("%d targets reach the safe limit of %d, so the window is %s", n, limit, plan.Window))
	case !windowed:
		plan.Window = ""
		plan.PingTimeout = 0
	}
	staged := len(s.Canary)+len(s.CanaryCover)+len(s.MaxPer) > 0 || s.GroupBy != ""
	if s.MaxFailures != "" && plan.Window.all() && !staged {
		notices = append(notices,
			"max_failures can stop nothing, since all targets start at once; add a window or a canary")
	}
	runsOnTarget := func(c Call) bool { return c.RunOn != "" && slices.Contains(targets, c.RunOn) }
	if i := slices.IndexFunc(plan.Calls, runsOnTarget); i >= 0 && n > 1 {
		notices = append(notices, fmt.Sprintf("the run_on minion %s is a target too, "+
			"and its own turn can cut short the calls that it makes for others", plan.Calls[i].RunOn))
	}
	return plan, notices
}

// Manner returns what the spec's executors and returners come to.
func (s Spec) Manner(defaults Tuning) (splay Duration, m Manner) {
	executors := splitCommas(s.Executors)
	if len(executors) == 0 {
		executors = splitCommas(defaults.Executors)
	}
	if slices.Contains(executors, Splay) && !s.Test {
		splay = cmp.Or(s.ExecutorOpts.SplayTime, defaults.ExecutorOpts.SplayTime, Duration(5*time.Minute))
	}
	if slices.Contains(executors, Sudo) {
		m.SudoUser = cmp.Or(s.ExecutorOpts.SudoUser, defaults.ExecutorOpts.SudoUser, "root")
	}
	m.Salt = slices.Contains(executors, SaltCall)
	m.Direct = m.Salt && slices.Contains(executors, DirectCall)
	m.Returners = splitCommas(s.Returners)
	m.Test = s.Test
	return splay, m
}

// StartBy returns the last moment at which a try that is dispatched now may
// start. No window, old or rebuilt, writes a minion off sooner than that.
func (p *Plan) StartBy(now time.Time, try Try) time.Time {
	within := time.Duration(p.GatherJobTimeout) / 10 * 9
	if !p.NotAfter.IsZero() && try == (Try{}) {
		within = min(within, p.NotAfter.Sub(now))
	}
	return now.Add(within)
}

// Single reports whether a minion has one execution at most.
func (p *Plan) Single() bool {
	c := &p.Calls[0]
	return len(p.Calls) == 1 && len(p.OwedBy) == 0 && c.OnlyIf == "" && c.Unless == "" && c.Until == nil
}

// OnFailure reports whether a call is one of those on failure.
func (p *Plan) OnFailure(call int) bool { return call >= len(p.Calls)-p.Cleanup }

// NoteUnfinished sets Unfinished to those of some minions that are targets, if the plan has any use for them.
func (p *Plan) NoteUnfinished(ids []string) {
	if len(p.OwedBy) == 0 && !slices.ContainsFunc(p.Calls, func(c Call) bool { return len(c.IfChanged) > 0 }) {
		return
	}
	sorted := slices.Sorted(slices.Values(ids))
	for _, id := range p.Targets {
		if _, found := slices.BinarySearch(sorted, id); found {
			p.Unfinished = append(p.Unfinished, id)
		}
	}
	slices.Sort(p.Unfinished)
}

// IsRevert reports whether a call is the one that puts files back.
func (p *Plan) IsRevert(call int) bool { return p.Reverts && call == len(p.Calls)-p.Cleanup }

// Runs returns how often a call itself has run by the end of a try. It is 0 for its onlyif and unless.
func (p *Plan) Runs(try Try) int { return max(try.Attempt+1-len(p.Calls[try.Call].guards()), 0) }

// MannerOf returns the manner of a try, given its [Plan.Runs]. An onlyif or an unless is always the minion's own.
func (p *Plan) MannerOf(runs int) Manner {
	manner := p.Manner
	if runs == 0 {
		manner.Salt = false
		manner.Direct = false
		manner.Returners = nil
	}
	return manner
}

// Host returns the minion that runs a target's try.
func (p *Plan) Host(id string, try Try) string { return cmp.Or(p.Calls[try.Call].RunOn, id) }

// immediate reports whether a minion is sent its first execution as it takes its slot.
func (p *Plan) immediate() bool { return p.Splay == 0 && p.Calls[0].RunOn == "" && !p.OnlyPays() }
