package api

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// A need says which roles may use a verb. An admin may use all.
type need int

const (
	look    need = iota // Every role. The handler keeps a user to its own where it must.
	oversee             // Read-only users too.
	act                 // Restricted users too. The handler holds them to their rules.
	rule                // No others.
)

func (n need) metBy(role bus.Role) bool {
	return role == bus.RoleAdmin || n == look || n == oversee && role == bus.RoleReadOnly || n == act && role == bus.RoleRestricted
}

type verb struct {
	need
	handler func(ctx context.Context, user caller, request []byte) (any, error)
}

// A caller is the user of one request.
type caller struct {
	access.User
	verb string
}

// did notes in the audit trail what the caller has just done, within the turn that does it.
func (c caller) did(now time.Time, st *core.Core, entry bus.AuditEntry) {
	entry.User, entry.Action = c.Name, c.verb
	st.Note(now, entry)
}

func (s *Server) verbs() map[string]verb {
	return map[string]verb{
		bus.VerbRun:     handle(act, s.run),
		bus.VerbPlan:    handle(act, s.preview),
		bus.VerbFilePut: handle(act, s.putFile),
		bus.VerbMatch:   handle(look, s.match),

		bus.VerbJobList:     handle(look, s.listJobs),
		bus.VerbJobShow:     s.ofJob(handle(look, s.showJob)),
		bus.VerbJobEvents:   s.ofJob(handle(look, s.jobEvents)),
		bus.VerbJobField:    s.ofJob(handle(look, s.jobField)),
		bus.VerbJobCancel:   s.ofJob(handle(act, s.cancelJob)),
		bus.VerbJobPause:    s.ofJob(handle(act, s.pauseJob)),
		bus.VerbJobResume:   s.ofJob(handle(act, s.resumeJob)),
		bus.VerbJobResize:   s.ofJob(handle(act, s.resizeJob)),
		bus.VerbJobRetry:    s.ofJob(handle(act, s.retryJob)),
		bus.VerbJobPriority: s.ofJob(handle(act, s.prioritizeJob)),

		bus.VerbQueueList:    handle(look, s.listQueue),
		bus.VerbQueueState:   handle(look, s.queueState),
		bus.VerbQueueLocks:   handle(oversee, s.listLocks),
		bus.VerbQueueDrain:   handle(rule, s.drain(true)),
		bus.VerbQueueUndrain: handle(rule, s.drain(false)),

		bus.VerbFlowRun:      handle(act, s.flow(bus.OpRun)),
		bus.VerbFlowApply:    handle(act, s.flow(bus.OpApply)),
		bus.VerbFlowRollback: handle(act, s.flow(bus.OpRollback)),
		bus.VerbFlowDestroy:  handle(act, s.flow(bus.OpDestroy)),
		bus.VerbFlowPlan:     handle(act, s.planFlow),
		bus.VerbFlowList:     handle(look, s.listFlows),
		bus.VerbFlowShow:     handle(look, s.showFlow),
		bus.VerbFlowProgress: s.ofJob(handle(look, s.flowProgress)),

		bus.VerbNodesRequest:   handle(act, s.requestNodes),
		bus.VerbNodesShow:      handle(look, s.showLoan),
		bus.VerbNodesRelease:   handle(act, s.releaseNodes),
		bus.VerbNodesList:      handle(look, s.listNodes),
		bus.VerbNodesProviders: handle(oversee, s.listProviders),

		bus.VerbUserAdd:    handle(rule, s.addUser),
		bus.VerbUserList:   handle(oversee, s.listUsers),
		bus.VerbUserRemove: handle(rule, s.removeUser),
		bus.VerbUserToken:  handle(look, s.newAPIToken),
		bus.VerbUserRevoke: handle(look, s.revokeAPITokens),
		bus.VerbUserLink:   handle(look, s.newLink),
		bus.VerbAudit:      handle(oversee, s.audit),

		bus.VerbKeyList:    handle(oversee, s.listKeys),
		bus.VerbKeyAccept:  handle(rule, s.changeKeys(bus.KeyAccepted)),
		bus.VerbKeyReject:  handle(rule, s.changeKeys(bus.KeyRejected)),
		bus.VerbKeyDelete:  handle(rule, s.changeKeys(bus.KeyDeleted)),
		bus.VerbKeyToken:   handle(rule, s.newToken),
		bus.VerbKeyRevoke:  handle(rule, s.revokeToken),
		bus.VerbMinionList: handle(look, s.listMinions),
		bus.VerbMinionPin:  handle(rule, s.pin),
		bus.VerbStatus:     handle(look, s.status),
	}
}

func handle[Request, Reply any](n need, f func(context.Context, caller, Request) (Reply, error)) verb {
	return verb{n, func(ctx context.Context, user caller, data []byte) (any, error) {
		var request Request
		if err := document.Decode("request", data, &request); err != nil {
			return nil, wire.Invalid(err)
		}
		return f(ctx, user, request)
	}}
}

// jidOf reads a request's jid as its handler will, whatever else the request has.
func jidOf(data []byte) string {
	var request bus.JobRequest
	_ = document.Decode("", data, &request) // The other keys are faults here.
	return request.JID
}

// ofJob keeps a restricted user to its own jobs.
func (s *Server) ofJob(v verb) verb {
	return verb{v.need, func(ctx context.Context, user caller, data []byte) (any, error) {
		if user.Restricted() {
			if job, err := s.submission(ctx, jidOf(data)); err != nil {
				return nil, err
			} else if !user.Sees(job.User) {
				return nil, user.Forbid("see or steer job %s, which is another user's", job.JID)
			}
		}
		return v.handler(ctx, user, data)
	}}
}

// call is the way in for every request.
func (s *Server) call(ctx context.Context, name, verbName string, v verb, data []byte) (reply any, err error) {
	user, err := s.user(ctx, name)
	switch {
	case err != nil:
	case !v.metBy(user.Role):
		err = user.Forbid("use %s", verbName)
	case len(data) > bus.MaxRequest:
		err = wire.TooLarge()
	default:
		reply, err = v.handler(ctx, caller{user, verbName}, data)
	}
	if refusal, refused := errors.AsType[*bus.Error](err); refused && (refusal.Code == bus.CodeForbidden || v.need >= act && refusal.Code != bus.CodePreparing) {
		s.noteRefusal(ctx, bus.AuditEntry{User: name, Action: verbName, Refused: refusal.Code, Detail: refusal.Message})
	}
	return reply, err
}

func (s *Server) user(ctx context.Context, name string) (access.User, error) {
	if name == access.Admin.Name {
		return access.Admin, nil
	}
	return ask(ctx, s.Loop, func(now time.Time, st *core.Core) (access.User, error) { return st.Fleet.User(now, name) })
}

// refusals bounds the entries of each user's refusals, so that nobody can fill the disk with them.
type refusals struct {
	mu     sync.Mutex
	byUser map[string]*rate.Limiter
}

func (r *refusals) allow(user string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byUser == nil {
		r.byUser = map[string]*rate.Limiter{}
	}
	if r.byUser[user] == nil {
		r.byUser[user] = rate.NewLimiter(1, 200)
	}
	return r.byUser[user].Allow()
}

func (s *Server) noteRefusal(ctx context.Context, entry bus.AuditEntry) {
	if entry.Refused == bus.CodeInvalid { // Its message may repeat anything that was sent.
		entry.Detail = ""
	}
	if s.refusals.allow(entry.User) {
		_ = s.Loop.Do(ctx, func(now time.Time, st *core.Core) error { // The refusal stands in any case.
			st.Note(now, entry)
			return nil
		})
	}
}
