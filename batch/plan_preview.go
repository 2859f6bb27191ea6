package batch

import (
	"slices"
	"time"
)

// A Preview is how a batch would go if every call succeeded, and all took as long.
type Preview struct {
	// Window is the number of slots.
	Window int
	// Stages are the cumulative sizes of the canary stages.
	Stages []int
	// Rounds has the minions that would run together, in order.
	Rounds [][]string
	Down   []string
	Held   []string
	// Uncovered tells of the values of canary_cover that no canary would have, if there are any.
	Uncovered string
	// Stop is why nothing would start, and Skipped are then those that are up.
	Stop    string
	Skipped []string
}

// Preview runs the plan's own window, so it cannot disagree with a real run.
func (p *Plan) Preview(up func(id string) bool) Preview { return p.PreviewHolding(up, nil) }

// holdsOnly is a guard that has only holds.
type holdsOnly map[string]bool

func (h holdsOnly) IsHeld(id string) bool { return h[id] }
func (holdsOnly) IsFrozen(string) bool    { return false }
func (holdsOnly) Take(string, int) bool   { return true }
func (holdsOnly) NoteSilent(string)       {}
func (holdsOnly) Stepped()                {}

// PreviewHolding is [Plan.Preview] while some minions are held.
func (p *Plan) PreviewHolding(up func(id string) bool, held map[string]bool) (preview Preview) {
	plan := *p
	plan.Calls = nil
	plan.Cleanup = 0
	plan.OwedBy = nil
	for _, call := range p.Calls {
		plan.Calls = append(plan.Calls, Call{RunOn: call.RunOn})
	}
	plan.PingTimeout = 0
	plan.Delay = 0
	plan.Splay = 0
	plan.WaitForDown = 0
	plan.Approve = false
	plan.NotAfter = time.Time{}
	w := New(plan, func(id, _ string) Presence {
		if up(id) {
			return Present
		}
		return Absent
	})
	w.Obey(holdsOnly(held))
	for now := time.Unix(0, 0); !w.done; {
		for _, c := range w.Step(now).Changes {
			switch c.Kind {
			case Started:
				preview.Window = c.Slots
				preview.Down = slices.DeleteFunc(c.Down, func(id string) bool { return held[id] })
				preview.Stages = p.stages(len(c.Minions))
			case Chosen:
				size := len(c.Minions)
				later := slices.DeleteFunc(preview.Stages, func(stage int) bool { return stage <= size })
				preview.Stages = append([]int{size}, later...)
				preview.Uncovered = w.gaps()
			case Dispatched, Seated:
				preview.Rounds = append(preview.Rounds, c.Minions)
			case Stopped:
				preview.Stop = c.Reason
			case Ended:
				if c.Outcome == Skipped {
					preview.Skipped = c.Minions
				}
				if c.Outcome == Held {
					preview.Held = append(preview.Held, c.Minions...)
				}
			default:
			}
		}
		for w.slots.Len() > 0 {
			w.conclude(now, w.slots.First())
		}
	}
	return preview
}
