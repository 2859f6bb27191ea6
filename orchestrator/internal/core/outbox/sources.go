package outbox

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core/catalog"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
)

// JobReached implements [jobs.Follower]. A step is told of only where it waits for a person, as its workflow does not.
func (o *Outbox) JobReached(now time.Time, j *jobs.Job) (acted bool) {
	isScheduled := j.Cause != nil && j.Cause.Kind == catalog.KindSchedule
	if len(o.all) == 0 || j.Spec.Test && !isScheduled { // Whoever starts a test is watching it.
		return false
	}
	status, reason := j.Status()
	isStep := j.Parent != ""
	var kind, verb string
	switch {
	case reason.Code == batch.ReasonNeedsApproval, reason.Code == batch.ReasonWaitingForApproval:
		kind, verb = catalog.JobNeedsApproval, "needs approval"
	case status == batch.StatusPaused && (!isStep || reason.Code == batch.ReasonHoldFailed):
		kind, verb = catalog.JobPaused, "is paused"
	case status == batch.StatusError && !isStep:
		kind, verb = catalog.JobFailed, "has failed"
	case status == batch.StatusSuccess && !isStep:
		kind, verb = catalog.JobSucceeded, "has succeeded"
	default:
		return false
	}
	what := fmt.Sprintf("%.200s, by %s", j.What(), j.User)
	if j.Cause != nil {
		what = j.Cause.String()
	}
	if j.Spec.Test { // It has a cause.
		what = "test of " + what
	}
	reason.Text = fmt.Sprintf("%.500s", reason.Text)
	text := fmt.Sprintf("Job %s (%s) %s: %s", j.JID, what, verb, reason.Text)
	if left := j.Cleanups(); left.Count > 0 {
		text += fmt.Sprintf("; minions with pending cleanups: %d", left.Count)
	}
	return o.Post(now, kind, bus.NotificationData{
		Text:       text,
		Cleanups:   j.Cleanups(),
		JID:        j.JID,
		Status:     status,
		Reason:     reason.Text,
		ReasonCode: reason.Code,
		User:       j.User,
		Cause:      j.Cause,
		Counts:     maps.Clone(j.Runner.Counts()),
	})
}

// HearsAudit reports whether any notifier is told of audit entries.
func (o *Outbox) HearsAudit() bool {
	isOfAudit := func(kind string) bool {
		return kind == catalog.Audit || kind == catalog.KeyPending || kind == catalog.BreakGlass
	}
	return slices.ContainsFunc(o.all, func(n *notifier) bool { return slices.ContainsFunc(n.spec.When, isOfAudit) })
}

// HearAudit posts the notifications of some audit entries. The tables are then written even if there are none,
// so that every entry after the tables' last record is one that has not been heard.
func (o *Outbox) HearAudit(now time.Time, entries []bus.AuditEntry) {
	if len(entries) == 0 || !o.HearsAudit() {
		return
	}
	o.audited.Put("", new(now.UTC()))
	for _, entry := range entries {
		if entry.Action == "keys.pend" {
			text := fmt.Sprintf("The key of %s waits to be accepted: %s", entry.Name, entry.Detail)
			o.Post(now, catalog.KeyPending, bus.NotificationData{Text: text, Name: entry.Name})
		}
		if entry.Action == access.BreakGlass || entry.Action == access.IncludeHeld {
			text := fmt.Sprintf("%s has used %s for job %s: %s", entry.User, entry.Action, entry.JID, entry.Detail)
			// With no jid beside the entry, so that a notifier's `of` cannot leave it out.
			o.Post(now, catalog.BreakGlass, bus.NotificationData{Text: text, User: entry.User, Audit: &entry})
		}
		words := []string{entry.User, entry.Action, entry.Name, entry.JID}
		if entry.Refused != "" {
			words = append(words, "was refused")
		}
		text := "Audit: " + strings.Join(strings.Fields(strings.Join(words, " ")), " ")
		o.Post(now, catalog.Audit, bus.NotificationData{Text: text, Audit: &entry})
	}
}

// ReplayAudit takes the audit entries that a crash has parted from their notifications.
func (o *Outbox) ReplayAudit(now time.Time, entry bus.AuditEntry) {
	if !entry.Time.Before(o.listensSince) {
		o.HearAudit(now, []bus.AuditEntry{entry})
	}
}
