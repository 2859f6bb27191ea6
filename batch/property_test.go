package batch

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// TestWindowHoldsAndAccountsForEveryone tells windows arbitrary things in
// arbitrary order, restarts them from arbitrary prefixes of what was not yet
// acted on, and judges them by their changes alone.
func TestWindowHoldsAndAccountsForEveryone(t *testing.T) {
	endings := map[Status]int{}
	for seed := range uint64(3000) {
		tr := newTrial(seed)
		if err := tr.run(); err != nil {
			t.Fatalf("seed %d: %v\nplan: %+v\nchanges: %+v", seed, err, tr.plan, tr.log)
		}
		endings[tr.log[slices.IndexFunc(tr.log, func(s stored) bool { return s.Kind == Done })].Status]++
	}
	if len(endings) != 3 {
		t.Errorf("the trials reach only these endings: %v", endings)
	}
}

type trial struct {
	*rand.Rand
	plan     Plan
	w        *Window
	now      time.Time
	presence map[string]Presence
	log      []stored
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
	tr.plan, _ = Spec{
		Batch:         pick[Size](r, "", "1", "2", "5", "30%"),
		BatchMode:     pick(r, "", "", "waves"),
		BatchDelay:    pick(r, 0, 0, Duration(time.Second)),
		BatchOptional: r.IntN(10) == 0,
		Subset:        pick[Count](r, 0, 0, 0, 4),
	}.Plan(ids, Tuning{}, 0)
	tr.w = New(tr.plan, func(id string) Presence { return tr.presence[id] })
	return tr
}

func (tr *trial) run() error {
	const disturbances = 150
	for i := range 1000 {
		if i < disturbances {
			tr.disturb()
		}
		if i == disturbances { // Then silence, which must end the batch by itself.
			tr.w.Resume(tr.now)
			for _, id := range tr.plan.Targets {
				tr.presence[id] = pick(tr.Rand, Present, Absent)
			}
		}
		fx := tr.w.Step(tr.now)
		crash := i < disturbances && tr.IntN(25) == 0
		if crash {
			fx.Changes = fx.Changes[:tr.IntN(len(fx.Changes)+1)]
		}
		for _, c := range fx.Changes {
			tr.log = append(tr.log, stored{tr.now, c})
		}
		done, err := tr.judge(!crash)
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
		case i >= disturbances:
			tr.now = fx.WakeAt
		}
	}
	return fmt.Errorf("it never ends: %v", tr.w.Counts())
}

func (tr *trial) disturb() {
	id := pick(tr.Rand, tr.plan.Targets...)
	switch n := tr.IntN(200); {
	case n < 60:
		tr.w.Heard(tr.now, id)
	case n < 140:
		tr.w.Return(tr.now, id, n < 135)
	case n < 160:
		tr.w.Answer(tr.now, id, Answer(tr.IntN(int(Stranger)+1)))
	case n < 170:
		tr.presence[id] = Presence(tr.IntN(3))
	case n < 172:
		tr.w.Pause(tr.now, "paused")
	case n < 178:
		tr.w.Resume(tr.now)
	case n < 197:
		tr.now = tr.now.Add(time.Duration(tr.IntN(4000)) * time.Millisecond)
	case n < 199:
		tr.w.Resync()
	default:
		tr.w.Cancel(tr.now, "canceled")
	}
}

// judge checks the promises against the whole log. With settled, the log ends
// in a complete step, so a free slot must not be waiting for a minion in line.
func (tr *trial) judge(settled bool) (done bool, err error) {
	var (
		slots, running, resting int
		stopped, paused         bool
		targets                 = tr.plan.Targets
		state                   = map[string]Outcome{}
		up                      = map[string]bool{}
	)
	for _, c := range tr.log {
		if done && c.Kind != Late || (stopped || paused) && (c.Kind == Dispatched || c.Kind == Resent) {
			return done, fmt.Errorf("%s after a pause or the end", c.Kind)
		}
		for _, id := range c.Minions {
			up[id] = c.Kind == Started || c.Kind == Joined
			switch was := state[id]; c.Kind {
			case Dispatched:
				if running, state[id] = running+1, Running; was != "" || running > slots {
					return done, fmt.Errorf("%s, which was %q, makes %d running in %d slots", id, was, running, slots)
				}
			case Returned, Ended:
				if state[id] = c.Outcome; was != "" && was != Running {
					return done, fmt.Errorf("%s was %s and is now %s", id, was, c.Outcome)
				}
				if was == Running {
					running--
					if c.at.Add(time.Duration(tr.plan.Delay)).After(tr.now) {
						resting++
					}
				}
			default:
			}
		}
		switch c.Kind {
		case Started:
			slots, targets = c.Slots, slices.Concat(c.Minions, c.Down)
		case Paused, Resumed:
			paused = c.Kind == Paused
		case Stopped:
			stopped = true
		case Done:
			done = true
			allOK := !slices.ContainsFunc(targets, func(id string) bool { return state[id] != OK })
			if len(state) != len(targets) || running > 0 || !stopped && allOK != (c.Status == StatusSuccess) {
				return done, fmt.Errorf("done as %s with targets %v and outcomes %v", c.Status, targets, state)
			}
		default:
		}
	}
	next := slices.IndexFunc(tr.plan.Targets, func(id string) bool { return up[id] })
	free := running+resting < slots && (!tr.plan.Waves || running+resting == 0)
	if settled && !paused && free && next >= 0 && tr.presence[tr.plan.Targets[next]] != Expected {
		return done, fmt.Errorf("%s waits beside a free slot", tr.plan.Targets[next])
	}
	return done, nil
}
