package batch

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A judge holds a batch's changes against the promises. It knows the spec and the grains, and nothing of the window.
type judge struct {
	spec   Spec
	plan   Plan
	grains map[string]map[string]any

	targets               []string
	slots, answered       int
	stopped, paused, done bool
	killed                bool
	covering              bool // The stage of canary_cover has not passed.
	resting               []time.Time
	minions               map[string]*judged
}

type judged struct {
	outcome    Outcome
	up, holds  bool
	failed     bool // A main call has not succeeded.
	begun      bool
	canary     bool // It was chosen for canary_cover, and has not left since.
	sent       []Try
	calls      int  // Main calls that have succeeded or been skipped.
	worked     bool // One of them was not skipped.
	outOfReach bool
	// interrupted says why it is out of reach, and wrote that a file.managed may have changed something.
	interrupted, wrote bool
	opened             time.Time // When its first try was last sent.
}

func newJudge(spec Spec, plan Plan, grains map[string]map[string]any) *judge {
	j := &judge{spec: spec, plan: plan, grains: grains, targets: plan.Targets, minions: map[string]*judged{}}
	for _, id := range plan.Targets {
		j.minions[id] = new(judged)
	}
	return j
}

func (j *judge) count(counts func(id string, m *judged) bool) (n int) {
	for _, id := range j.targets {
		if counts(id, j.minions[id]) {
			n++
		}
	}
	return n
}

func (j *judge) running() int {
	return j.count(func(_ string, m *judged) bool { return m.outcome == Running })
}

// obstacle says why a minion must not take a slot now, if it must not.
func (j *judge) obstacle(id string) string {
	failures := j.count(func(_ string, m *judged) bool { return m.failed })
	ok := j.count(func(_ string, m *judged) bool { return m.outcome == OK && (m.worked || j.plan.Single()) })
	down := j.count(func(_ string, m *judged) bool { return m.outcome == Down || m.outcome == "" && !m.up })
	switch {
	case j.stopped || j.paused:
		return "the batch is stopped or paused"
	case j.count(func(_ string, m *judged) bool { return m.holds }) >= j.slots:
		return "the window is full"
	case j.spec.MaxFailures.exceeded(failures, len(j.targets)), j.spec.MaxDown.exceeded(down, len(j.targets)):
		return "a limit is exceeded"
	}
	if j.covering && (failures > 0 || !j.minions[id].canary) {
		return notCovered
	}
	for _, stage := range j.spec.Canary {
		if size := stage.of(j.answered); !j.covering && ok < size && (failures > 0 || ok+j.running() >= size) {
			return "the canaries have not passed"
		}
	}
	for grain, most := range j.spec.MaxPer {
		for _, value := range GrainValues(j.grains[id], grain, ":") {
			if j.count(func(other string, m *judged) bool {
				return m.holds && slices.Contains(GrainValues(j.grains[other], grain, ":"), value)
			}) >= int(most) {
				return grain + " " + value + " is full"
			}
		}
	}
	by := j.spec.GroupBy
	if j.count(func(other string, m *judged) bool { return m.holds && j.grains[other][by] != j.grains[id][by] }) > 0 {
		return "another group is not finished"
	}
	return ""
}

func (j *judge) note(at time.Time, c Change) error {
	if j.done && c.Kind != Late {
		return fmt.Errorf("%s after the end", c.Kind)
	}
	for _, id := range c.Minions {
		if fault := j.noteOf(id, at, c); fault != "" {
			return fmt.Errorf("%s %s %v: %s", c.Kind, id, c.Try, fault)
		}
	}
	switch c.Kind {
	case Started:
		j.slots = c.Slots
		j.answered = len(c.Minions)
		j.covering = j.spec.CanaryCover != nil
		j.targets = slices.Concat(c.Minions, c.Down)
	case Resized:
		j.slots = c.Slots
	case Chosen:
		return j.checkCover(c)
	case Passed:
		if j.covering {
			j.covering = false
			if err := j.checkCover(c); err != nil {
				return err
			}
		}
		j.paused = j.paused || j.spec.Approve
		if j.spec.Approve != (c.Status == StatusPaused) {
			return errors.New("a stage has passed without the approval that was asked for, or with one that was not")
		}
	case Paused:
		j.paused = true
	case Resumed:
		j.paused = false
		for _, m := range j.minions {
			m.holds = m.outcome == Running
		}
	case Stopped, Killed:
		j.stopped = true
		j.paused = false
		j.killed = j.killed || c.Kind == Killed
	case Done:
		j.done = true
		open := j.count(func(_ string, m *judged) bool { return m.outcome == "" || m.outcome == Running })
		allOK := j.count(func(_ string, m *judged) bool { return m.outcome != OK }) == 0
		if open > 0 || !j.stopped && allOK != (c.Status == StatusSuccess) {
			return fmt.Errorf("done as %s, with %d targets open and all ok %t", c.Status, open, allOK)
		}
	default:
	}
	return nil
}

const notCovered = "the cover has not passed"

// checkCover judges a choice of canaries, or the passing of their stage. Each value must be proven, or have a canary
// that is still to end. Otherwise no minion with the value may be waiting, and the user must be told.
func (j *judge) checkCover(c Change) error {
	for _, grain := range j.spec.CanaryCover {
		for _, id := range j.targets {
			for _, value := range GrainValues(j.grains[id], grain, ":") {
				var covered, waits bool
				for other, m := range j.minions {
					if slices.Contains(GrainValues(j.grains[other], grain, ":"), value) {
						proves := m.outcome == OK && (m.worked || j.plan.Single())
						mayProve := j.covering && m.canary && (m.outcome == "" || m.outcome == Running)
						covered = covered || proves || mayProve
						waits = waits || m.up && m.outcome == ""
					}
				}
				name := grain + "=" + value
				if told := strings.Contains(c.Reason, name); told == covered || !covered && waits {
					const text = "%s: %s is covered: %t, and a minion with it waits: %t"
					return fmt.Errorf(text, c.Reason, name, covered, waits)
				}
			}
		}
	}
	return nil
}

// expectsCanary reports whether the stage may be waiting for a canary to connect.
func (j *judge) expectsCanary(presence map[string]Presence) bool {
	expected := func(id string, m *judged) bool { return m.canary && m.outcome == "" && presence[id] == Expected }
	return j.covering && j.count(expected) > 0
}

func (j *judge) noteOf(id string, at time.Time, c Change) (fault string) {
	m := j.minions[id]
	switch c.Kind {
	case Started, Joined, Left:
		m.up = c.Kind != Left
		m.canary = m.canary && m.up
	case Chosen:
		if !j.covering || !m.up || m.outcome != "" || m.canary {
			return "it cannot become a canary"
		}
		m.canary = true
	case Dispatched, Seated:
		fault = j.obstacle(id)
		if m.outcome != "" {
			return "it has had its turn"
		}
		m.outcome = Running
		m.holds = true
		if c.Kind == Dispatched {
			m.sent = []Try{{}}
			m.opened = at
		}
	case Called, Resent:
		return j.noteSent(m, at, c)
	case Advanced:
		m.begun = true
		if !j.plan.OnFailure(c.Call) && c.Outcome != "" {
			m.failed = c.Outcome.failure()
			if !m.failed {
				m.calls++
			}
			m.worked = m.worked || c.Outcome == OK
			m.outOfReach = (c.Outcome == TimedOut || c.Outcome == Interrupted) && j.plan.Calls[c.Call].RunOn == ""
			m.interrupted = c.Outcome == Interrupted
		}
		return j.noteFiles(m, c)
	case Returned, Ended:
		switch ran := m.outcome == Running; {
		case m.outcome != "" && !ran:
			return "it has an outcome already"
		case !j.plan.Single() && !j.followsFromCalls(m, c.Outcome):
			return "its outcome is not that of its calls"
		case m.begun && (c.Outcome == Skipped || c.Outcome == Down):
			return "it was left half way"
		case c.Outcome.failure() && j.spec.HoldFailed:
		case ran:
			m.holds = false
			j.resting = append(j.resting, at.Add(time.Duration(j.spec.BatchDelay)))
		}
		m.outcome = c.Outcome
		m.failed = c.Outcome.failure()
	default:
	}
	return fault
}

func (j *judge) followsUp(call int) bool {
	return j.plan.IsRevert(call) || j.plan.Calls[call].IfChanged != nil
}

// noteFiles judges the end of a try by what it means for a changed file.
func (j *judge) noteFiles(m *judged, c Change) (fault string) {
	isRevert := j.plan.IsRevert(c.Call)
	isSilent := m.outOfReach && !m.interrupted
	if c.Outcome == Skipped && m.wrote && j.followsUp(c.Call) && (!isRevert || !isSilent) {
		return "a change is not followed up"
	}
	if isRevert && c.Outcome == OK {
		m.outOfReach = false
	}
	wasSent := slices.Contains(m.sent, c.Try)
	m.wrote = m.wrote || j.plan.Calls[c.Call].Fun == fileManaged && wasSent && !c.Unchanged
	return ""
}

// followsFromCalls reports whether an outcome is the one that a minion's calls add up to.
func (j *judge) followsFromCalls(m *judged, outcome Outcome) bool {
	return m.failed == outcome.failure() && (outcome != OK || m.calls == len(j.spec.MainCalls()))
}

func (j *judge) noteSent(m *judged, at time.Time, c Change) (fault string) {
	if c.Try == (Try{}) {
		m.opened = at
	}
	switch n := len(m.sent); {
	case m.outcome != Running || j.killed || !m.begun && (j.stopped || j.paused):
		return "nothing may start on it"
	case c.Kind == Resent && (n == 0 || m.sent[n-1] != c.Try), c.Kind == Called && n > 0 && !c.After(m.sent[n-1]):
		return "that is out of order, or a second time"
	case j.plan.OnFailure(c.Call) != m.failed, !m.failed && c.Call != m.calls:
		return "that call is not next"
	case !m.wrote && j.followsUp(c.Call):
		return "nothing has changed"
	case m.outOfReach && j.plan.Calls[c.Call].RunOn == "" && (!m.interrupted || !j.plan.IsRevert(c.Call)):
		return "it is out of reach"
	case !m.failed && j.spec.SlotDeadline > 0 && at.Sub(m.opened) >= time.Duration(j.spec.SlotDeadline):
		return "its slot's time is up"
	}
	m.sent = append(m.sent, c.Try)
	return ""
}

// settled checks the end of a complete step, when a free slot must not be waiting for a minion that may have it.
func (j *judge) settled(now time.Time, presence map[string]Presence) error {
	j.resting = slices.DeleteFunc(j.resting, func(until time.Time) bool { return !until.After(now) })
	busy := j.count(func(_ string, m *judged) bool { return m.holds }) + len(j.resting)
	if j.stopped || j.paused || busy >= j.slots || j.plan.Waves && j.running()+len(j.resting) > 0 {
		return nil
	}
	for _, id := range j.plan.Targets {
		m := j.minions[id]
		if m.outcome != "" || !m.up {
			continue
		}
		switch obstacle := j.obstacle(id); {
		case obstacle == "" && presence[id] != Expected && !j.expectsCanary(presence):
			return fmt.Errorf("%s waits beside a free slot", id)
		case obstacle == notCovered: // The canaries overtake it.
		case !strings.HasSuffix(obstacle, " is full"): // Only a full rack lets others overtake.
			return nil
		}
	}
	return nil
}
