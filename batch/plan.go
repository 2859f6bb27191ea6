package batch

import (
	"cmp"
	"fmt"
	"time"
)

// A Plan is a spec with its targets and defaults settled. It is stored with
// the job, so that a change of config or grains never alters a batch under way.
type Plan struct {
	// Targets are in the order in which they run.
	Targets []string `json:"targets"`
	Window  Size     `json:"window,omitempty"`
	Waves   bool     `json:"waves,omitempty"`
	Delay   Duration `json:"delay,omitempty"`
	Subset  int      `json:"subset,omitempty"`
	// PingTimeout is zero for a batch that starts without a presence ping.
	PingTimeout      Duration `json:"ping_timeout,omitempty"`
	Timeout          Duration `json:"timeout"`
	GatherJobTimeout Duration `json:"gather_job_timeout"`
}

// Plan settles a valid spec for targets that are already in order.
//
// The threshold decides whether a spec with BatchOptional keeps its window: N
// requires at least N targets, -1 as many as the window, and 0 never does.
// The notice tells the user of a window that they did not ask for.
func (s Spec) Plan(targets []string, defaults Tuning, threshold int) (plan Plan, notice string) {
	gather := cmp.Or(s.GatherJobTimeout, defaults.GatherJobTimeout, Duration(10*time.Second))
	plan = Plan{
		Targets:          targets,
		Window:           s.Batch,
		Waves:            s.BatchMode == "waves",
		Delay:            s.BatchDelay,
		Subset:           int(s.Subset),
		PingTimeout:      cmp.Or(s.PingTimeout, defaults.PingTimeout, gather),
		Timeout:          cmp.Or(s.Timeout, defaults.Timeout, Duration(5*time.Second)),
		GatherJobTimeout: gather,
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
		notice = fmt.Sprintf("%d targets reach the safe limit of %d, so the window is %s", n, limit, plan.Window)
	case !windowed:
		plan.Window, plan.PingTimeout = "", 0
	}
	return plan, notice
}

// StartWithin is how long after the step that decided it a dispatch may still
// start. No window, old or rebuilt, writes a minion off sooner than that.
func (p Plan) StartWithin() time.Duration { return time.Duration(p.GatherJobTimeout) / 10 * 9 }
