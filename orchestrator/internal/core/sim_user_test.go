package core

import (
	"fmt"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/joblog"
)

// balancer is no target, and runs the calls with run_on.
const balancer = "lb"

func rackOf(id string) int { return int(id[1]) % 3 }

func seconds(n int) batch.Duration { return batch.Duration(n) * batch.Duration(time.Second) }

func (w *world) newSpec(n int) batch.Spec {
	spec := batch.Spec{
		RequestID:  fmt.Sprint("request ", n),
		Call:       batch.Call{Fun: "cmd.run"},
		Batch:      pick[batch.Size](w.Rand, "1", "2", "3", "50%", ""),
		BatchMode:  pick(w.Rand, "", "", "waves"),
		BatchDelay: seconds(pick(w.Rand, 0, 0, 1)),
		Tuning: batch.Tuning{
			Timeout:          seconds(1 + w.IntN(3)),
			PingTimeout:      seconds(10),
			GatherJobTimeout: seconds(1 + w.IntN(4)),
		},
	}
	if w.IntN(2) == 0 {
		w.addQueueing(&spec)
	}
	if w.IntN(2) == 1 {
		w.addRollout(&spec)
	}
	w.safety.addCleanups(&spec)
	return spec
}

func (w *world) addQueueing(spec *batch.Spec) {
	spec.Priority = pick(w.Rand, -20, -18, 0)
	spec.Exclusive = w.IntN(2) == 0
	spec.Locks = pick(w.Rand, [][]batch.Lock{nil, {"a"}, {"a:shared"}, {"b", "a:shared"}}...)
	spec.NotBefore = pick[batch.Moment](w.Rand, "", "", "7")
	if !w.mastersOnly {
		spec.NotAfter = pick[batch.Moment](w.Rand, "", "", "12", "30")
	}
}

func (w *world) addRollout(spec *batch.Spec) {
	onBalancer := batch.Call{Fun: "cmd.run", RunOn: balancer}
	calls := []batch.Call{
		onBalancer,
		{Fun: "cmd.run", OnlyIf: "needed"},
		{Fun: batch.Reboot},
		{Fun: "cmd.run", Until: &batch.Until{Timeout: seconds(20), Stable: seconds(1)}},
		onBalancer,
	}
	mayReboot := !w.mastersOnly || w.jobs == 1 // Where every target must end ok, no job reboots one under another.
	spec.Call = batch.Call{}
	spec.Calls = slices.DeleteFunc(calls, func(c batch.Call) bool {
		return w.IntN(3) == 0 || c.Fun == batch.Reboot && !mayReboot
	})
	if len(spec.Calls) == 0 {
		spec.Calls = []batch.Call{onBalancer}
	}
	spec.OnFailure = []batch.Call{{Fun: "cmd.run"}, onBalancer}[w.IntN(3):]
	spec.MaxPer = pick(w.Rand, nil, map[string]batch.Count{"rack": 1})
	spec.Canary = []batch.Size{"1", "3"}[:w.IntN(3)]
	spec.MaxFailures = pick[batch.Limit](w.Rand, "", "0", "1")
}

// submit asks as a client does: every master that listens, again and again until one answers.
func (w *world) submit(spec batch.Spec) {
	plan, _ := spec.Plan(w.ids, batch.Tuning{}, 1)
	w.must(plan.Group(spec, func(id string) map[string]any { return map[string]any{"rack": rackOf(id)} }))
	w.must(plan.Schedule(spec, w.now))
	w.submitJob(joblog.Submission{User: "admin", Spec: spec, Plan: plan}, func() { w.submit(spec) })
}

func (w *world) submitJob(job joblog.Submission, again func()) {
	spec := job.Spec
	request := joblog.RequestOf("admin", spec.RequestID, spec)
	for _, m := range w.masters {
		m.post(func() {
			jid, err := m.state.Submit(w.now, request, job, "")
			w.must(err)
			m.replies = append(m.replies, func() { w.oracle.acknowledged(spec.RequestID, jid) })
		})
	}
	w.after(4*time.Second, func() {
		if w.oracle.requests[spec.RequestID] == "" || w.stormy() && w.IntN(3) == 0 {
			again()
		}
	})
}

// steer cancels a job, changes its priority, or pauses it for a while.
func (w *world) steer() {
	if len(w.oracle.jids) == 0 {
		return
	}
	jid := pick(w.Rand, w.oracle.jids...)
	ask := func(steer func(*Core) error) {
		m := w.leader()
		m.post(func() { _ = steer(m.state) }) // It may be too late.
	}
	priority := w.IntN(40) - 20
	switch {
	case w.IntN(4) == 0:
		ask(func(c *Core) error { return c.Queue.Prioritize(w.now, jid, priority, "set") })
	case w.IntN(2) == 0:
		stop := pick(w.Rand, (*jobs.Table).Cancel, (*jobs.Table).Kill)
		ask(func(c *Core) error { return stop(c.Jobs, w.now, jid, "canceled") })
	default:
		ask(func(c *Core) error { return c.Jobs.Pause(w.now, jid, "paused") })
		resume := func(c *Core) error {
			_, err := c.Jobs.Resume(w.now, "", bus.ResumeRequest{JID: jid})
			return err
		}
		w.after(w.upTo(20*time.Second), func() { ask(resume) })
		w.after(2*storm, func() { ask(resume) })
	}
}
