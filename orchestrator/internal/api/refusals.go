package api

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
)

// A user's refusals are audited at this rate, so that nobody can fill the disk with them.
const (
	refusalsPerSecond = 1
	refusalBurst      = 200
)

type refusalLimits struct {
	mu     sync.Mutex
	byUser map[string]*rate.Limiter
}

func (r *refusalLimits) allow(user string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byUser == nil {
		r.byUser = map[string]*rate.Limiter{}
	}
	if r.byUser[user] == nil {
		r.byUser[user] = rate.NewLimiter(refusalsPerSecond, refusalBurst)
	}
	return r.byUser[user].Allow()
}

// audits reports whether a refusal of the verb goes into the audit trail.
func (v verb) audits(code bus.Code) bool {
	if code == "" || code == bus.CodePreparing { // Neither is a verdict on the request.
		return false
	}
	return code == bus.CodeForbidden || v.permission == operate || v.permission == administer
}

func (s *server) auditRefusal(ctx context.Context, user, verb string, refusal *bus.Error) {
	if !s.refusals.allow(user) {
		return
	}
	by := core.Caller{Verb: verb}
	by.Name = user // The user may not exist.
	entry := bus.AuditEntry{Refused: refusal.Code}
	if refusal.Code != bus.CodeInvalid { // That message may repeat anything that was sent.
		entry.Detail = refusal.Message
	}
	_ = s.Loop.Do(ctx, func(now time.Time, c *core.Core) error { // The refusal stands in any case.
		c.Audit(now, by, entry)
		return nil
	})
}
