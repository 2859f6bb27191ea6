package batch

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

const trialsWithoutCover, trialsWithCover = 4000, 1000

// TestWindowHoldsAndAccountsForEveryone tells windows arbitrary things in
// arbitrary order, restarts them from arbitrary prefixes of what was not yet
// acted on, and judges them by their changes alone.
func TestWindowHoldsAndAccountsForEveryone(t *testing.T) {
	reached := map[string]int{}
	for seed := range uint64(trialsWithoutCover + trialsWithCover) {
		tr := newTrial(seed)
		if err := tr.run(); err != nil {
			t.Fatalf("seed %d: %v\nplan: %+v\nchanges: %+v", seed, err, tr.plan, tr.log)
		}
		chosen := false
		for _, c := range tr.log {
			if c.Kind == Chosen && chosen {
				reached["chosen again"]++
			}
			chosen = chosen || c.Kind == Chosen
			if c.Kind == Passed && strings.Contains(c.Reason, "no canary has") {
				reached["passed with a gap"]++
			}
			reached[string(c.Kind)]++
			reached[string(c.Kind)+" "+string(c.Status)+string(c.Outcome)]++
			reached[c.Reason[:min(len(c.Reason), 18)]]++
		}
	}
	for _, want := range []string{
		"done success", "done error", "done canceled", "passed paused",
		"seated", "killed", "resized", "lingering", "late", "advanced skipped", "advanced timedout",
		"stopped by a faile", "stopped past max_f", "stopped past max_d", "paused, as failed ", "stopped as the run",
		"not run: the slot_", "not repeated: the ", "not run: the minio", "chosen", "chosen again", "passed with a gap",
	} {
		if reached[want] == 0 {
			t.Errorf("no trial reaches %q", want)
		}
	}
}

type trial struct {
	*rand.Rand
	plan     Plan
	w        *Window
	now      time.Time
	presence map[string]Presence
	log      []stored
	judge    *judge
}

func pick[T any](r *rand.Rand, options ...T) T { return options[r.IntN(len(options))] }

func newTrial(seed uint64) *trial {
	r := rand.New(rand.NewPCG(seed, 0))
	tr := &trial{Rand: r, now: epoch, presence: map[string]Presence{}}
	var ids []string
	for i := range 1 + r.IntN(20) {
		ids = append(ids, fmt.Sprint("m", i))
		tr.presence[ids[i]] = pick(r, Present, Present, Present, Present, Absent, Expected)
	}
	spec := Spec{
		Batch:         pick[Size](r, "", "1", "2", "5", "30%"),
		BatchMode:     pick(r, "", "", "waves"),
		BatchDelay:    pick(r, 0, 0, Duration(time.Second)),
		BatchOptional: r.IntN(10) == 0,
		Subset:        pick[Count](r, 0, 0, 0, 4),
	}
	if seed%4 > 0 {
		addRules(r, &spec)
	}
	if seed >= trialsWithoutCover {
		spec.CanaryCover = pick(r, []string{"rack"}, []string{"rack", "zone", "role"})
		spec.Subset = 0
		spec.GroupBy = ""
	}
	tr.presence["lb"] = pick(r, Present, Present, Present, Present, Present, Absent)
	tr.plan, _ = spec.Plan(ids, Tuning{}, 0)
	grains := map[string]map[string]any{}
	for _, id := range ids {
		grains[id] = map[string]any{
			"rack": r.IntN(3),
			"zone": r.IntN(2),
			"role": pick[any](r, "a", "b", []any{"a", "b"}),
		}
	}
	if err := tr.plan.Group(spec, func(id string) map[string]any { return grains[id] }); err != nil {
		panic(err)
	}
	tr.w = New(tr.plan, func(id, _ string) Presence { return tr.presence[id] })
	tr.judge = newJudge(spec, tr.plan, grains)
	return tr
}

func addRules(r *rand.Rand, spec *Spec) {
	calls := func(n int) (calls []Call) {
		for range n {
			calls = append(calls, pick(r,
				Call{},
				Call{},
				Call{RunOn: "lb"},
				Call{Name: "conf", Fun: fileManaged, Words: []string{"revert_on_failure=true"}},
				Call{IfChanged: []string{"conf"}},
				Call{OnlyIf: "x"},
				Call{OnlyIf: "x", Unless: "y"},
				Call{Fun: Reboot, Deadline: Duration(30 * time.Second)},
				Call{Until: &Until{Timeout: Duration(5 * time.Second), Stable: Duration(time.Second)}},
			))
		}
		return calls
	}
	spec.Calls = calls(r.IntN(4))
	if len(spec.Calls) > 0 {
		spec.Calls[0].IfChanged = nil // It has no earlier call.
	}
	spec.OnFailure = calls(pick(r, 0, 0, 1, 2))
	spec.MaxPer = pick(
		r,
		nil,
		map[string]Count{"rack": 1},
		map[string]Count{"rack": 1, "role": 2},
		map[string]Count{"zone": 2, "role": 1},
	)
	spec.GroupBy = pick(r, "", "", "zone")
	spec.Executors = pick(r, nil, nil, nil, []string{Splay})
	spec.ExecutorOpts.SplayTime = Duration(3 * time.Second)
	spec.SlotDeadline = pick(r, 0, 0, Duration(8*time.Second))
	spec.Rules = Rules{
		Canary:      pick(r, nil, nil, []Size{"1"}, []Size{"1", "30%"}),
		Approve:     r.IntN(3) == 0,
		HoldFailed:  r.IntN(4) == 0,
		MaxFailures: pick[Limit](r, "", "", "0", "2", "20%"),
		MaxDown:     pick[Limit](r, "", "", "", "3"),
		WaitForDown: pick(r, 0, 0, Duration(20*time.Second)),
	}
}

func (tr *trial) run() error {
	const disturbances = 300
	for i := range 5000 {
		if i < disturbances {
			tr.disturb()
		} else if tr.w.paused {
			tr.w.Resume(tr.now)
		}
		if i == disturbances { // Then silence, which must end the batch by itself.
			for _, id := range append([]string{"lb"}, tr.plan.Targets...) {
				tr.presence[id] = pick(tr.Rand, Present, Absent)
			}
		}
		fx := tr.w.Step(tr.now)
		crash := i < disturbances && tr.IntN(25) == 0
		if crash {
			fx.Changes = fx.Changes[:tr.IntN(len(fx.Changes)+1)]
		}
		var err error
		for _, c := range fx.Changes {
			tr.log = append(tr.log, stored{tr.now, c})
			err = cmp.Or(err, tr.judge.note(tr.now, c))
		}
		done := tr.judge.done
		if err == nil && !crash {
			err = tr.judge.settled(tr.now, tr.presence)
		}
		if err == nil && crash {
			tr.w, err = rebuild(tr.plan, tr.w.presence, tr.log)
		}
		switch {
		case err != nil:
			return err
		case done && i >= disturbances:
			return nil
		case !done && !crash && !tr.w.paused && !fx.WakeAt.After(tr.now):
			return fmt.Errorf("it is not done, and asks to wake at %v", fx.WakeAt)
		case i >= disturbances && !fx.WakeAt.IsZero():
			tr.now = fx.WakeAt
		}
	}
	return fmt.Errorf("it never ends: %v", tr.w.Counts())
}

func (tr *trial) disturb() {
	id := pick(tr.Rand, tr.plan.Targets...)
	var try Try
	var slots []*slot
	for _, m := range tr.w.minions {
		if m.slot != nil {
			slots = append(slots, m.slot)
		}
	}
	if len(slots) > 0 && tr.IntN(3) > 0 { // Or little would get past the first call.
		s := pick(tr.Rand, slots...)
		id = s.minion.id
		try = s.try
	}
	switch n := tr.IntN(400); {
	case n < 80:
		tr.w.Heard(tr.now, id)
	case n < 270:
		tr.w.Finish(tr.now, id, try, Exit(max(tr.IntN(20)-17, 0)), Effect(tr.IntN(2)))
	case n < 300:
		tr.w.Answer(tr.now, id, try, Answer(tr.IntN(int(Stranger)+1)))
	case n < 315:
		tr.presence[id] = Presence(tr.IntN(3))
	case n < 319:
		tr.w.Pause(tr.now, "paused")
	case n < 333:
		tr.w.Resume(tr.now)
	case n < 336:
		tr.w.Resize(tr.now, pick[Size](tr.Rand, "1", "3", "50%"))
	case n < 395:
		tr.now = tr.now.Add(time.Duration(tr.IntN(4000)) * time.Millisecond)
	case n < 399:
		tr.w.Resync()
	default:
		pick(tr.Rand, tr.w.Cancel, tr.w.Kill)(tr.now, "canceled")
	}
}
