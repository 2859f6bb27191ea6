package api

import (
	"context"
	"maps"

	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// verbs are some verbs, by name.
type verbs map[string]verb

func allVerbs(o *Options) verbs {
	all := verbs{}
	for _, group := range []verbs{
		runAPI{o}.verbs(),
		(&jobAPI{Options: o}).verbs(),
		newWhyAPI(o).verbs(),
		queueAPI{o}.verbs(),
		flowAPI{o}.verbs(),
		nodeAPI{o}.verbs(),
		userAPI{o}.verbs(),
		auditAPI{o}.verbs(),
		keyAPI{o}.verbs(),
		minionAPI{o}.verbs(),
		catalogAPI{o}.verbs(),
		secretAPI{o}.verbs(),
		unattendedAPI{o}.verbs(),
		cleanupAPI{o}.verbs(),
		holdAPI{o}.verbs(),
		policyAPI{o}.verbs(),
		siteAPI{o}.verbs(),
		caAPI{o}.verbs(),
	} {
		maps.Copy(all, group)
	}
	return all
}

// A permission says which roles may use a verb. An admin may use every verb.
type permission int

const (
	anyRole    permission = iota // The handler keeps a user to what is its own, where it must.
	readAll                      // Read-only users too.
	operate                      // Restricted users too. The handler holds them to their rules.
	administer                   // Only admins.
)

func (p permission) allows(role bus.Role) bool {
	switch {
	case p == anyRole || role == bus.RoleAdmin:
		return true
	case p == readAll:
		return role == bus.RoleReadOnly
	default:
		return p == operate && role == bus.RoleRestricted
	}
}

type verb struct {
	permission
	handler func(ctx context.Context, by core.Caller) (reply any, err error)
}

type handler[Request, Reply any] = func(context.Context, core.Caller, Request) (Reply, error)

// handle makes a verb of a handler. A request with an unknown key is refused.
func handle[Request, Reply any](p permission, f handler[Request, Reply]) verb {
	return verb{p, func(ctx context.Context, by core.Caller) (any, error) {
		var request Request
		if err := document.Decode("request", by.Body, &request); err != nil {
			return nil, wire.Invalid(err)
		}
		return f(ctx, by, request)
	}}
}

// ofOwnJob keeps a restricted user to its own jobs, in a verb whose request has a jid.
func (o *Options) ofOwnJob(v verb) verb { return o.ofJob(v, false) }

// ofVisibleJob is ofOwnJob, but also lets in an approver: while the job waits for that user, or once it has approved.
func (o *Options) ofVisibleJob(v verb) verb { return o.ofJob(v, true) }

func (o *Options) ofJob(v verb, forApprovers bool) verb {
	return verb{v.permission, func(ctx context.Context, by core.Caller) (any, error) {
		if !by.Restricted() {
			return v.handler(ctx, by)
		}
		var request bus.JobRequest
		// It reads the jid as the handler will. The other keys are faults here.
		_ = document.Decode("", by.Body, &request)
		job, err := joblog.Find(ctx, o.Jobs, request.JID)
		if err != nil {
			return nil, err
		}
		allowed := by.Sees(job.User)
		if !allowed && forApprovers {
			allowed, err = o.isApprover(ctx, by, job.JID)
		}
		if err == nil && !allowed {
			err = by.Forbid("see or steer job %s, which is another user's", job.JID)
		}
		if err != nil {
			return nil, err
		}
		return v.handler(ctx, by)
	}}
}
