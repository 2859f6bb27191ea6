package batch

import "time"

// A Preview is how a batch would go if every call succeeded, and all took as long.
type Preview struct {
	// Window is the number of slots.
	Window int
	// Stages are the cumulative sizes of the canary stages.
	Stages []int
	// Rounds has the minions that would run together, in order.
	Rounds [][]string
	Down   []string
	// Stop is why nothing would start, and Skipped are then those that are up.
	Stop    string
	Skipped []string
}

// Preview runs the plan's own window, so it cannot disagree with a real run.
func (p *Plan) Preview(up func(id string) bool) (preview Preview) {
	plan := *p
	plan.Calls = nil
	plan.Cleanup = 0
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
	for now := time.Unix(0, 0); !w.done; {
		for _, c := range w.Step(now).Changes {
			switch c.Kind {
			case Started:
				preview.Window = c.Slots
				preview.Down = c.Down
				preview.Stages = p.stages(len(c.Minions))
			case Dispatched, Seated:
				preview.Rounds = append(preview.Rounds, c.Minions)
			case Stopped:
				preview.Stop = c.Reason
			case Ended:
				if c.Outcome == Skipped {
					preview.Skipped = c.Minions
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
