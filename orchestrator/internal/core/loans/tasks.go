package loans

import (
	"crypto/subtle"
	"encoding/json"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/core/loans/nodes"
	"github.com/brine/brine/orchestrator/internal/joblog"
)

// A task is a job of the master's own, which runs a provider's create or delete command on a launcher.

func taskSubmission(run nodes.Run) joblog.Submission {
	spec := batch.Spec{
		Target:     batch.Target{run.Launcher},
		TargetType: "list",
		Call:       batch.Call{Fun: "cmd.run", Arg: []any{run.Command}, Deadline: batch.Duration(run.Deadline)},
		Metadata:   map[string]any{"node": run.Node},
	}
	plan, _ := spec.Plan([]string{run.Launcher}, batch.Tuning{}, 1)
	return joblog.Submission{JID: run.JID, User: bus.FleetOwner, Spec: spec, Plan: plan, Task: &run.Task}
}

// TaskVariables returns what a task's command gets. The token is added only here, so that it is never stored.
func (l *Loans) TaskVariables(task *nodes.Task) (env, secrets map[string]string) {
	env = map[string]string{
		"BRINE_NODE_ID":       task.Node,
		"BRINE_NODE_LABEL":    task.Label,
		"BRINE_NODE_PROVIDER": task.Provider,
	}
	if !task.Create {
		return env, nil
	}
	token, masters := l.opts.Invite(task.Node)
	env["BRINE_MASTER"] = masters
	return env, map[string]string{"BRINE_TOKEN": token}
}

// Invited reports whether a secret is that of the token of a machine with an id,
// and whether that machine is still being made.
func (l *Loans) Invited(id, secret string) (invited, awaited bool) {
	token, _ := l.opts.Invite(id)
	want, _, _ := strings.Cut(token, ".")
	invited = subtle.ConstantTimeCompare([]byte(want), []byte(secret)) == 1
	return invited, invited && l.engine.Awaits(id)
}

func (l *Loans) endTask(now time.Time, j *jobs.Job) {
	launcher := j.Plan.Targets[0]
	result := j.Result()
	var output string
	_ = json.Unmarshal(result.Returns[launcher], &output) // Without any output, the outcome tells enough.
	l.engine.Ended(now, j.Task.Node, j.JID, result.OutcomeOf(launcher), output)
	if !j.Runner.AwaitsLate() {
		l.engine.Late(now, j.Task.Node, j.JID)
	}
}
