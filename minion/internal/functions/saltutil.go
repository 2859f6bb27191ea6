package functions

import (
	"context"
	"fmt"
	"slices"
	"syscall"

	"github.com/brine/brine/batch"
)

func init() {
	define("saltutil.running", ReadOnly, "List the calls that are running.",
		func(_ context.Context, env Env, _ noArgs) (Result, error) { return ok(otherJobs(env)) })
	define("saltutil.find_job", ReadOnly, "Describe a job's running call, or return an empty map.", findJob)
	define("saltutil.term_job", InAgent,
		"End a job's call and its process group: TERM, and KILL if that is not enough.",
		signalJob(syscall.SIGTERM))
	define("saltutil.kill_job", InAgent, "End a job's call and its process group at once, with KILL.",
		signalJob(syscall.SIGKILL))
}

// A Job is a running call, as Salt describes one.
type Job struct {
	PID        int          `json:"pid"`
	Fun        string       `json:"fun"`
	Arg        []any        `json:"arg"`
	Target     batch.Target `json:"tgt"`
	JID        string       `json:"jid"`
	Returners  string       `json:"ret"`
	TargetType string       `json:"tgt_type"`
	User       string       `json:"user"`
}

type jobArgs struct {
	JID string `arg:"jid,required"`
}

func otherJobs(env Env) []Job {
	return slices.DeleteFunc(append([]Job{}, env.Running()...), func(j Job) bool { return j.JID == env.JID })
}

func (args jobArgs) find(env Env) (Job, bool) {
	for _, job := range otherJobs(env) {
		if job.JID == args.JID {
			return job, true
		}
	}
	return Job{}, false
}

func findJob(_ context.Context, env Env, args jobArgs) (Result, error) {
	if job, found := args.find(env); found {
		return ok(job)
	}
	return ok(struct{}{})
}

func signalJob(signal syscall.Signal) func(context.Context, Env, jobArgs) (Result, error) {
	return func(_ context.Context, env Env, args jobArgs) (Result, error) {
		job, found := args.find(env)
		if !found {
			return ok("")
		}
		env.Signal(job.JID, signal)
		return ok(fmt.Sprintf("Signal %d sent to job %s at pid %d", signal, job.JID, job.PID))
	}
}
