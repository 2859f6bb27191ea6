package api

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/wire"
)

func (s *Server) run(ctx context.Context, user caller, spec batch.Spec) (bus.RunReply, error) {
	values := spec.SecretValues
	spec.SecretValues, spec.Secrets = nil, slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(spec.Secrets, maps.Keys(values)))))
	return s.submitBatch(ctx, user, spec, func() (jobs.Submission, error) {
		if err := batch.CheckSecrets(spec.Secrets, values); err != nil {
			return jobs.Submission{}, wire.Invalid(err)
		}
		submission, err := s.plan(ctx, user, spec)
		if submission.Sealed = s.Seal(values); err == nil {
			submission.Files, err = s.Files.Prepare(ctx, spec, submission.Plan)
		}
		return submission, err
	})
}

// submitBatch admits the batch that prepare describes.
func (s *Server) submitBatch(ctx context.Context, user caller, spec batch.Spec, prepare func() (jobs.Submission, error)) (bus.RunReply, error) {
	if len(wire.Encode(spec)) > bus.MaxRequest { // Aliases or escapes have made it grow.
		return bus.RunReply{}, wire.TooLarge()
	}
	submission, refusal := prepare()
	return s.submit(ctx, user, jobs.RequestOf(user.Name, spec.RequestID, spec), submission, refusal, (*jobs.Board).Submit)
}

// submit has admit add a job, unless there is a refusal. It answers a repeated request whatever has become of its target or the queue.
func (s *Server) submit(ctx context.Context, user caller, request jobs.Request, submission jobs.Submission, refusal error,
	admit func(*jobs.Board, time.Time, jobs.Request, jobs.Submission) (string, error),
) (reply bus.RunReply, err error) {
	if err := s.Room(); err != nil && refusal == nil {
		refusal = wire.Refuse(bus.CodeUnavailable, "no new jobs are taken: %v", err)
	}
	var format int
	if refusal == nil {
		format, refusal = s.formatFor(ctx, submission)
	}
	var jid string
	repeated := false
	err = s.Loop.Do(ctx, func(now time.Time, st *core.Core) (err error) {
		if jid, err = st.Board.Repeated(request); jid != "" || err != nil {
			repeated = true
			return err
		}
		if refusal != nil {
			return refusal
		}
		if submission.Flow != nil {
			if err := ownsName(st, user, submission.Flow.FlowInfo); err != nil {
				return err
			}
		}
		if jid, err = admit(st.Board, now, request, submission); err == nil {
			st.Require(format)
			user.did(now, st, entryOf(jid, submission))
		}
		return err
	})
	if err == nil && repeated {
		submission, err = jobs.ReadSubmission(ctx, s.Journal, jid)
	}
	if err != nil {
		return reply, err
	}
	reply = bus.RunReply{JID: jid, Minions: submission.Plan.Targets, Count: len(submission.Plan.Targets), Notices: submission.Notices}
	if len(wire.Encode(reply.Minions)) > jobs.MaxData {
		reply.Minions, reply.Truncated = nil, []string{"minions"}
	}
	if !repeated {
		s.Log.Info().Str("jid", jid).Str("user", submission.User).Str("fun", submission.What()).Int("targets", reply.Count).Msg("job accepted")
	}
	return reply, nil
}

// entryOf describes a job for the audit trail, which outlives it.
func entryOf(jid string, job jobs.Submission) bus.AuditEntry {
	entry := bus.AuditEntry{JID: jid}
	if job.RetryOf != "" {
		entry.Detail = "retry of " + job.RetryOf + ", "
	}
	if job.Flow != nil {
		plan := job.Flow.Plan
		if scope := plan.Scope; scope != nil {
			entry.Detail += fmt.Sprintf("limit %.200q, exclude %.200q, only on %s: ",
				[]string(scope.Limit), []string(scope.Exclude), target.Names(scope.Minions))
			plan.Scope = nil
		}
		entry.Name, entry.Detail = job.Flow.Name, entry.Detail+string(wire.Encode(plan))
		return entry
	}
	job.Spec.RequestID = "" // The spec goes last, as the detail is cut short.
	entry.Detail += fmt.Sprintf("%s on %s: %s", job.What(), target.Names(job.Plan.Targets), wire.Encode(job.Spec))
	return entry
}

// plan settles all of a batch but its files, or names every fault that it has.
func (s *Server) plan(ctx context.Context, user caller, spec batch.Spec) (jobs.Submission, error) {
	found, err := s.targets(ctx, user, spec, target.Parse)
	if err != nil {
		return jobs.Submission{}, err
	}
	submission, err := s.planOn(user, spec, found)
	if err == nil && len(found.ids) == 0 {
		return jobs.Submission{}, noMatch(spec, found.notices)
	}
	return submission, err
}

// targets resolves a spec's target. If that has a fault, it names the spec's others too.
func (s *Server) targets(ctx context.Context, user caller, spec batch.Spec, parse parser) (resolution, error) {
	if err := spec.Validate(); err != nil && spec.Target.String() == "" {
		return resolution{}, wire.Invalid(err)
	}
	found, err := s.resolve(ctx, user, requestOf(spec), parse)
	if refusal, ok := errors.AsType[*bus.Error](err); ok && refusal.Code == bus.CodeInvalid {
		err = wire.Invalid(errors.Join(spec.Validate(), err))
	}
	return found, err
}

// planOn is [Server.plan] for targets that have been chosen. There may be none.
func (s *Server) planOn(user caller, spec batch.Spec, found resolution) (jobs.Submission, error) {
	if err := user.Permit(spec, found.ids); err != nil {
		return jobs.Submission{}, err
	}
	notices := slices.Concat(found.notices, found.cloneNotice(), found.configNotice())
	seed := sha256.Sum256([]byte(cmp.Or(spec.RequestID, time.Now().String())))
	spec.Reorder(found.ids, found.members.Grains, rand.New(rand.NewChaCha8(seed)))
	plan, more := spec.Plan(found.ids, s.Defaults, s.Threshold)
	hosts := spec.CheckHosts(func(id string) bool { return found.members.Find(id) != nil })
	if err := errors.Join(spec.Validate(), hosts, plan.Group(spec, found.members.Grains), plan.Schedule(spec, time.Now())); err != nil {
		return jobs.Submission{}, wire.Invalid(errors.Join(err, s.Files.Check(spec, plan)))
	}
	notices = slices.Concat(notices, more, oldMinionNotices(user, spec, plan, found.members))
	return jobs.Submission{User: user.Name, Spec: spec, Plan: plan, Notices: notices}, nil
}

var retriable = []batch.Outcome{batch.Failed, batch.Interrupted, batch.TimedOut, batch.Down, batch.Skipped}

func (s *Server) retryJob(ctx context.Context, user caller, r bus.RetryRequest) (reply bus.RunReply, err error) {
	if len(r.Outcomes) == 0 {
		r.Outcomes = []batch.Outcome{batch.Failed}
	}
	if slices.ContainsFunc(r.Outcomes, func(o batch.Outcome) bool { return !slices.Contains(retriable, o) }) {
		return reply, wire.Invalid(fmt.Errorf("outcomes: write some of %v", retriable))
	}
	first, err := s.submission(ctx, r.JID)
	if err != nil {
		return reply, err
	}
	if user.Restricted() && first.Sealed != nil && first.Received.Before(user.Added.Time) {
		return reply, user.Forbid("retry job %s, which has the secrets of an earlier user of that name", first.JID)
	}
	if first.Flow != nil {
		return s.retryFlow(ctx, user, first, r)
	}
	if first.Loan != nil || first.Task != nil {
		return reply, wire.Invalid(fmt.Errorf("job %s ran on borrowed machines, or to make or delete one; retry its workflow, if it has one", first.JID))
	}
	spec := first.Spec
	if spec.Target, err = first.WithOutcome(ctx, s.Journal, r.Outcomes); err != nil {
		return reply, err
	}
	spec.TargetType, spec.Subset, spec.RequestID = "list", 0, r.RequestID
	spec.Limit, spec.Exclude = nil, nil // The list has only minions that they left, whatever their grains are by now.
	spec.NotBefore, spec.NotAfter = ifAhead(first.Plan.NotBefore), ifAhead(first.Plan.NotAfter)
	return s.submitBatch(ctx, user, spec, func() (jobs.Submission, error) {
		if len(spec.Target) == 0 {
			return jobs.Submission{}, wire.Refuse(bus.CodeNoMatch, "no minion of job %s is left as %s; `brine jobs show %[1]s` has their outcomes",
				r.JID, strings.ReplaceAll(strings.Trim(fmt.Sprint(r.Outcomes), "[]"), " ", " or "))
		}
		submission, err := s.plan(ctx, user, spec)
		if spec.NotAfter == "" && first.Spec.NotAfter != "" {
			submission.Notices = append(submission.Notices, "the first job's not_after has passed, and does not hold for this retry")
		}
		if submission.RetryOf, submission.Files, submission.Sealed = r.JID, first.Files, first.Sealed; err == nil {
			err = s.Files.Keep(ctx, first.Files)
		}
		return submission, err
	})
}

func ifAhead(t time.Time) batch.Moment {
	if time.Now().After(t) {
		return ""
	}
	return batch.Moment(t.Format(time.RFC3339Nano))
}

func (s *Server) putFile(ctx context.Context, _ caller, r bus.PutRequest) (reply bus.PutReply, err error) {
	data, err := base64.StdEncoding.DecodeString(r.Data)
	if err != nil || !batch.IsDigest(r.SHA256) || r.Size < 0 || r.Chunk < 0 || r.Chunk >= max(r.Chunks(), 1) || len(data) != r.ChunkLen(r.Chunk) {
		return reply, wire.Invalid(fmt.Errorf("give sha256 in hex, size, and in data one chunk of %d KiB, or the last, in base64", bus.ChunkSize>>10))
	}
	reply.Whole, err = s.Files.Put(ctx, r.File, r.Chunk, data)
	return reply, err
}
