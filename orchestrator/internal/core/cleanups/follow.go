package cleanups

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// A cleanupForm is what makes two cleanups the same. Its digest is stored, so no key may be moved, renamed or removed.
type cleanupForm struct {
	Fun      string            `json:"fun"`
	Arg      []any             `json:"arg,omitempty"`
	Kwarg    map[string]any    `json:"kwarg,omitempty"`
	Words    []string          `json:"words,omitempty"`
	RunOn    string            `json:"run_on,omitempty"`
	OnlyIf   string            `json:"onlyif,omitempty"`
	Unless   string            `json:"unless,omitempty"`
	EnvFrom  map[string]string `json:"env_from,omitempty"`
	File     string            `json:"file,omitempty"`
	SudoUser string            `json:"sudo_user,omitempty"`
}

func digestOf(origin *joblog.Submission, call batch.Call) string {
	return fmt.Sprintf("%.12x", sha256.Sum256(wire.Encode(cleanupForm{
		Fun:      call.Fun,
		Arg:      call.Arg,
		Kwarg:    call.Kwarg,
		Words:    call.Words,
		RunOn:    call.RunOn,
		OnlyIf:   call.OnlyIf,
		Unless:   call.Unless,
		EnvFrom:  call.EnvFrom,
		File:     origin.Files[call.Source()].SHA256,
		SudoUser: origin.Plan.SudoUser,
	})))
}

func digestsOf(j *jobs.Job) (digests []string) {
	for i := range j.Plan.OwedBy {
		origin, try := j.OriginOf(batch.Try{Call: j.Plan.FirstCleanup() + i})
		digests = append(digests, digestOf(origin, origin.Plan.Calls[try.Call]))
	}
	return digests
}

// A slot is one minion's part in a job that has cleanups.
type slot struct {
	*Cleanups
	job     *jobs.Job
	digests []string
	minion  string
}

func (c *Cleanups) slotOf(j *jobs.Job, minion string) slot {
	digests := c.digests[j.JID]
	if digests == nil { // The job has ended, and hears a late return.
		digests = digestsOf(j)
	}
	return slot{c, j, digests, minion}
}

// find returns the debt of one of the job's cleanups, which is nil unless it is owed.
func (s slot) find(cleanup int) (key string, d *debt) {
	key = s.minion + " " + s.digests[cleanup-s.job.Plan.FirstCleanup()]
	return key, s.debts.Get(key)
}

// paidBy returns the cleanup that the success of a call pays, if any. A call on failure pays one that it equals but
// for its own onlyif and unless, so a machine that is rolled back and put in service again owes nothing.
func (s slot) paidBy(call int) (cleanup int, pays bool) {
	plan := &s.job.Plan
	if !plan.OnFailure(call) {
		return call, plan.IsCleanup(call)
	}
	for i, digest := range s.digests {
		cleanup = plan.FirstCleanup() + i
		same := plan.Calls[call]
		same.OnlyIf = ""
		same.Unless = plan.Calls[cleanup].Unless
		if digestOf(&s.job.Submission, same) == digest {
			return cleanup, true
		}
	}
	return 0, false
}

// JobOpened implements [jobs.Listener].
func (c *Cleanups) JobOpened(_ time.Time, j *jobs.Job) {
	if len(j.Plan.OwedBy) == 0 || j.Ended() {
		return
	}
	c.digests[j.JID] = digestsOf(j)
	c.windows.Window(j.JID).FindPending(func(minion string, cleanup int) (pending, later bool) {
		_, d := c.slotOf(j, minion).find(cleanup)
		pending = d != nil && d.Pending != nil
		if !pending || j.Pays == nil {
			return pending, false
		}
		// Another job's files and secrets may not fit what a later job has left.
		origin, _ := j.OriginOf(batch.Try{Call: cleanup})
		return d.Pending.JID == origin.JID, j.Origins[d.Pending.JID] == nil && d.Pending.JID > origin.JID
	})
}

// JobChanged implements [jobs.Listener].
func (c *Cleanups) JobChanged(_ time.Time, j *jobs.Job, e joblog.Entry) {
	if len(j.Plan.OwedBy) == 0 {
		return
	}
	for _, minion := range e.Minions {
		switch s := c.slotOf(j, minion); e.Kind {
		case batch.Dispatched, batch.Called, batch.Resent, batch.Adopted:
			s.sent(e)
		case batch.Advanced:
			s.advanced(e)
		case batch.Returned, batch.Ended:
			s.ended(e)
		case batch.Late:
			s.returnedLate(e)
		default:
		}
	}
	if e.Kind == batch.Done {
		delete(c.digests, j.JID)
	}
}

func (s slot) sent(e joblog.Entry) {
	plan := &s.job.Plan
	if cleanup, has := plan.CleanupOf(e.Call); has && plan.Runs(e.Try) > 0 {
		s.owe(e.At, cleanup)
	}
	cleanup, pays := s.paidBy(e.Call)
	if !pays || e.Kind == batch.Resent {
		return
	}
	if key, d := s.find(cleanup); d != nil && d.Late {
		d.Late = false
		s.store(key, d)
	}
}

func (s slot) owe(at time.Time, cleanup int) {
	key, d := s.find(cleanup)
	d = cmp.Or(d, &debt{Minion: s.minion, Since: at})
	if d.Slot != s.job.JID {
		d.Slot = s.job.JID
		s.store(key, d)
	}
}

func (s slot) advanced(e joblog.Entry) {
	plan := &s.job.Plan
	if cleanup, has := plan.CleanupOf(e.Call); has && e.Unrun && plan.Runs(e.Try) == 1 {
		s.cancel(cleanup)
	}
	switch cleanup, pays := s.paidBy(e.Call); {
	case e.Outcome == "" || e.Outcome == batch.Skipped && e.Unrun:
	case e.Outcome != batch.OK && e.Outcome != batch.Skipped:
		s.leaveAll(s.whyFailed(e))
		s.noteFailedPayment(e)
	case pays && (e.Outcome == batch.OK || plan.IsCleanup(e.Call)): // Its own guard may have found nothing to do.
		s.pay(cleanup)
	}
}

// cancel takes back what a call owes that has never started.
func (s slot) cancel(cleanup int) {
	if key, d := s.find(cleanup); d != nil && d.Slot == s.job.JID {
		d.Slot = ""
		s.store(key, d)
	}
}

func (s slot) pay(cleanup int) {
	key, d := s.find(cleanup)
	if d == nil {
		return
	}
	d.Slot = ""
	if !d.Late {
		s.setPending(key, d, nil)
	}
	s.store(key, d)
}

func (s slot) whyFailed(e joblog.Entry) batch.Reason {
	call := s.job.Plan.Calls[e.Call]
	name := cmp.Or(call.Name, call.Fun)
	ended := map[batch.Outcome]string{
		batch.Failed:      "has failed",
		batch.TimedOut:    "has timed out",
		batch.Interrupted: "was interrupted",
	}[e.Outcome]
	switch status, reason := s.job.Status(); {
	case reason.Code == batch.ReasonKilled && status != batch.StatusRunning:
		return batch.Reason{Code: reason.Code, Text: "the job was killed at " + name}
	case s.job.Plan.IsCleanup(e.Call):
		return batch.Reason{Code: batch.ReasonCleanupFailed, Text: "the cleanup " + name + " " + ended}
	default:
		return batch.Reason{Code: batch.ReasonCallFailed, Text: name + " " + ended}
	}
}

// noteFailedPayment gives a cleanup that was pending before a newer reason.
func (s slot) noteFailedPayment(e joblog.Entry) {
	if !s.job.Plan.IsCleanup(e.Call) || e.ReasonCode == batch.ReasonSuperseded {
		return
	}
	if key, d := s.find(e.Call); d != nil && d.Pending != nil && d.Pending.JID != s.job.JID {
		why := s.whyFailed(e)
		d.Pending = &pending{d.Pending.Debt, why.Text + ", in job " + s.job.JID, why.Code}
		s.store(key, d)
	}
}

// ended settles what is still owed in a slot that is over. After a failure, nothing is.
func (s slot) ended(e joblog.Entry) {
	switch _, reason := s.job.Status(); {
	case reason.Code == batch.ReasonInternalError: // Its log may lack the dispatch.
		s.leaveAll(batch.Reason{Code: reason.Code, Text: "the job's log is damaged"})
	case e.Lost: // It has not answered since a restore, and may have run its first call.
		s.sent(e)
		s.leaveAll(s.whyFailed(e))
	default: // It ran nothing, or else a crash has kept a debt and lost the dispatch.
		for i := range s.digests {
			s.cancel(s.job.Plan.FirstCleanup() + i)
		}
	}
}

// leaveAll makes pending all that is owed in the slot.
func (s slot) leaveAll(why batch.Reason) {
	for i := range s.digests {
		cleanup := s.job.Plan.FirstCleanup() + i
		if key, d := s.find(cleanup); d != nil && d.Slot == s.job.JID {
			d.Slot = ""
			s.leave(key, d, cleanup, why)
		}
	}
}

func (s slot) leave(key string, d *debt, cleanup int, why batch.Reason) {
	if s.origins.Get(s.job.JID) == nil {
		s.origins.Put(s.job.JID, originOf(s.job))
	}
	s.setPending(key, d, &pending{joblog.Debt{JID: s.job.JID, Call: cleanup}, why.Text, why.Code})
	s.store(key, d)
}

// returnedLate owes a cleanup anew if its call has gone on for longer than was known, and pays one that has succeeded.
func (s slot) returnedLate(e joblog.Entry) {
	plan := &s.job.Plan
	if plan.Runs(e.Try) == 0 {
		return
	}
	if cleanup, has := plan.CleanupOf(e.Call); has {
		key, d := s.find(cleanup)
		d = cmp.Or(d, &debt{Minion: s.minion, Since: e.At})
		d.Late = true
		if d.Pending != nil {
			s.store(key, d)
			return
		}
		call := plan.Calls[e.Call]
		s.leave(key, d, cleanup, batch.Reason{
			Code: batch.ReasonReturnedLate,
			Text: cmp.Or(call.Name, call.Fun) + " has returned late, perhaps after the cleanup",
		})
	}
	if !plan.IsCleanup(e.Call) || e.Result.Retcode != 0 || plan.Calls[e.Call].Until != nil {
		return
	}
	origin, _ := s.job.OriginOf(e.Try)
	_, d := s.find(e.Call)
	if d != nil && d.Slot == "" && d.Pending.JID == origin.JID { // No job has run the call since.
		s.pay(e.Call)
	}
}

// originOf returns what is needed of a job to pay its cleanups.
func originOf(j *jobs.Job) *joblog.Submission {
	origin := &joblog.Submission{
		JID:           j.JID,
		User:          j.User,
		Received:      j.Received,
		Lineage:       j.Lineage,
		Root:          j.Root,
		Spec:          j.Spec,
		Plan:          j.Plan,
		Files:         map[string]bus.File{},
		Sealed:        j.Sealed,
		StoredSecrets: j.StoredSecrets,
		Values:        j.Values,
	}
	origin.Spec.Target = nil
	origin.Plan.Targets = nil
	origin.Plan.Unfinished = nil
	origin.Plan.Groups = batch.Groups{}
	for i, call := range j.Plan.Calls {
		if file, has := j.Files[call.Source()]; has && j.Plan.IsCleanup(i) {
			origin.Files[call.Source()] = file
		}
	}
	return origin
}

// LeftBy returns the minions that a job leaves with pending cleanups: of its own, of its steps, or that it was to pay.
func (c *Cleanups) LeftBy(j *jobs.Job) bus.SomeMinions {
	var ids []string
	if j.Flow == nil && len(j.Plan.OwedBy) > 0 {
		for minion := range c.windows.Window(j.JID).Outcomes() {
			if c.slotOf(j, minion).hasPending() {
				ids = append(ids, minion)
			}
		}
	}
	if j.Flow != nil {
		for jid, keys := range c.byOrigin {
			if origin := c.origins.Get(jid); origin.Root != j.JID && origin.Parent != j.JID {
				continue
			}
			for key := range keys {
				ids = append(ids, c.debts.Get(key).Minion)
			}
		}
	}
	return wire.Some(wire.SortedIDs(ids))
}

// hasPending reports whether any of the job's cleanups is pending for the minion, whichever job has left it so.
func (s slot) hasPending() bool {
	if !s.Owes(s.minion) {
		return false
	}
	for i := range s.digests {
		if _, d := s.find(s.job.Plan.FirstCleanup() + i); d != nil && d.Pending != nil {
			return true
		}
	}
	return false
}
