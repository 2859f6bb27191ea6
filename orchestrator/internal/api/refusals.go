package api

import (
	"context"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
)

// audits reports whether a refusal of the verb goes into the audit trail.
func (v verb) audits(code bus.Code) bool {
	if code == "" || code == bus.CodePreparing { // Neither is a verdict on the request.
		return false
	}
	return code == bus.CodeForbidden || v.permission == operate || v.permission == administer
}

func (s *server) auditRefusal(ctx context.Context, user, verb string, body []byte, refusal *bus.Error) {
	entry := bus.AuditEntry{User: user, Action: verb, Refused: refusal.Code}
	var about bus.JobRequest
	_ = bus.Decode(body, &about) // Most requests name no job.
	if bus.IsJID(about.JID) {
		entry.JID = about.JID
	}
	if refusal.Code != bus.CodeInvalid { // That message may repeat anything that was sent.
		entry.Detail = refusal.Message
	}
	_ = s.Loop.Do(ctx, func(now time.Time, c *core.Core) error { // The refusal stands in any case.
		c.Refusals.OfUser(now, entry)
		return nil
	})
}
