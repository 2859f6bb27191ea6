// Package submit is the one way in for a job. It resolves the targets, applies the defaults, checks the user's
// rights and stores the files, and only then hands the job to the core.
//
// That work is slow, so it is done outside the leader's loop. The API calls it for a user's request,
// and the leader calls it for a workflow's step, a schedule or a trigger.
package submit

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/rs/zerolog"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/catalog"
	"github.com/brine/brine/orchestrator/internal/files"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// Settings are the part of a master's config that shapes a job.
type Settings struct {
	Defaults batch.Tuning
	// Threshold is how many targets a request needs to keep a window that is optional.
	Threshold int
}

// A Submitter takes jobs for one leader's term. It is safe for concurrent use.
type Submitter struct {
	Settings
	Loop    core.Loop
	Journal *journal.Journal
	// Jobs reads the records of single jobs, faster than Journal does.
	Jobs    journal.Reader
	Formats journal.Gate
	Files   *files.Store
	// Catalog returns the catalog as it is now.
	Catalog func() *catalog.View
	// Seal encrypts the values of secrets.
	Seal func(map[string]string) []byte
	// Room says why no new job can be stored, if none can.
	Room func() error
	Log  zerolog.Logger
}

// Matcher returns the matcher with which jobs find their targets.
func (s *Submitter) Matcher() Matcher {
	return Matcher{loop: s.Loop, nodegroups: s.Catalog().Nodegroups}
}

// A candidate is a job as far as it could be prepared.
type candidate struct {
	joblog.Submission
	request joblog.Request
	// refusal says why the job cannot be taken, if it cannot.
	refusal error
	// ifCurrent is the traversal that a named workflow must follow, if it matters.
	ifCurrent string
	// guard, if set, has the last word in the loop.
	guard func(time.Time, *core.Core) error
}

// admit hands a job to the core, unless there is a refusal.
// A repeated request gets its first answer, whatever has since become of its target or of the queue.
func (s *Submitter) admit(ctx context.Context, by core.Caller, job candidate) (bus.RunReply, error) {
	if job.request == joblog.NoRequest {
		job.request = by.Request()
	}
	var feature journal.Feature
	if job.refusal == nil {
		feature = s.newestFeature(job.Submission)
		job.refusal = s.storageRefusal(ctx, feature)
	}
	var jid string
	var repeated bool
	err := s.Loop.Do(ctx, func(now time.Time, c *core.Core) (err error) {
		jid, err = c.Repeated(job.request)
		repeated = jid != ""
		if repeated || err != nil {
			return err
		}
		jid, err = job.addTo(c, now, by)
		if err == nil {
			c.RequireFormat(feature.Format)
		}
		return err
	})
	if err != nil {
		return bus.RunReply{}, err
	}
	if repeated {
		first, err := joblog.ReadSubmission(ctx, s.Jobs, jid)
		return replyFor(jid, first), err
	}
	s.logAccepted(jid, job.Submission)
	return replyFor(jid, job.Submission), nil
}

func (s *Submitter) logAccepted(jid string, job joblog.Submission) {
	s.Log.Info().Str("jid", jid).Str("user", job.User).Str("fun", job.What()).
		Int("targets", len(job.Plan.Targets)).Msg("job accepted")
}

func (s *Submitter) storageRefusal(ctx context.Context, feature journal.Feature) error {
	if err := s.Room(); err != nil {
		return wire.Refuse(bus.CodeUnavailable, "no new jobs are taken: %v", err)
	}
	return s.Formats.Check(ctx, feature)
}

// addTo runs in the loop.
func (job candidate) addTo(c *core.Core, now time.Time, by core.Caller) (jid string, err error) {
	if job.refusal != nil {
		return "", job.refusal
	}
	if job.guard != nil {
		if err := job.guard(now, c); err != nil {
			return "", err
		}
	}
	if job.Flow != nil {
		if err := c.Workflows.CheckOwner(by.User, job.Flow.FlowInfo); err != nil {
			return "", err
		}
	}
	jid, err = c.Submit(now, job.request, job.Submission, job.ifCurrent)
	if err == nil {
		c.Audit(now, by, auditEntry(jid, job.Submission))
		auditOverrides(c, now, by, jid, job.Submission)
	}
	return jid, err
}

// auditOverrides gives each override an entry of its own, which the notifiers hear of.
func auditOverrides(c *core.Core, now time.Time, by core.Caller, jid string, job joblog.Submission) {
	what := job.What()
	if job.Flow == nil {
		what += " on " + target.Names(job.Plan.Targets)
	}
	if reason := job.Spec.BreakGlass; reason != "" {
		by.Verb = access.BreakGlass
		c.Audit(now, by, bus.AuditEntry{JID: jid, Detail: reason + "; " + what})
	}
	if job.Spec.IncludeHeld {
		by.Verb = access.IncludeHeld
		c.Audit(now, by, bus.AuditEntry{JID: jid, Detail: what})
	}
}

func replyFor(jid string, job joblog.Submission) bus.RunReply {
	reply := bus.RunReply{JID: jid, Minions: job.Plan.Targets, Count: len(job.Plan.Targets), Notices: job.Notices}
	if len(wire.Encode(reply.Minions)) > wire.MaxData {
		reply.Minions = nil
		reply.Truncated = []string{"minions"}
	}
	return reply
}

// auditEntry describes a job for the audit trail, which outlives the job.
// The spec or the plan goes last, since the detail is cut short.
func auditEntry(jid string, job joblog.Submission) bus.AuditEntry {
	entry := bus.AuditEntry{JID: jid}
	if job.RetryOf != "" {
		entry.Detail = "retry of " + job.RetryOf + ", "
	}
	if cause := job.Cause; cause != nil {
		entry.Name = cause.Name
		entry.Detail += fmt.Sprintf("runbook %s, version %d: ", cause.Runbook, cause.Version)
	}
	if job.Flow == nil {
		job.Spec.RequestID = ""
		entry.Detail += fmt.Sprintf("%s on %s: %s", job.What(), target.Names(job.Plan.Targets), wire.Encode(job.Spec))
		return entry
	}
	plan := job.Flow.Plan
	if scope := plan.Scope; scope != nil {
		entry.Detail += fmt.Sprintf("limit %.200q, exclude %.200q, only on %s: ",
			[]string(scope.Limit), []string(scope.Exclude), target.Names(scope.Minions))
		plan.Scope = nil
	}
	entry.Name = cmp.Or(entry.Name, job.Flow.Name)
	entry.Detail += string(wire.Encode(plan))
	return entry
}

// exceedsRequest reports whether a value is larger than a request may be. Aliases and escapes make a request grow.
func exceedsRequest(value any) bool { return len(wire.Encode(value)) > bus.MaxRequest }
