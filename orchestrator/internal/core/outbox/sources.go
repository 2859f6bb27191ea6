package outbox

import (
	"bytes"
	"context"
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
	"github.com/brine/brine/orchestrator/internal/journal"
)

// JobReached implements [jobs.Follower]. A step is told of only where it waits for a person, as its workflow does not.
func (o *Outbox) JobReached(now time.Time, j *jobs.Job) (acted bool) {
	if len(o.all) == 0 {
		return false
	}
	status, reason := j.Status()
	isStep := j.Parent != ""
	var kind, verb string
	switch {
	case reason.Code == batch.ReasonNeedsApproval:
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
	reason.Text = fmt.Sprintf("%.500s", reason.Text)
	return o.Post(now, kind, bus.NotificationData{
		Text:       fmt.Sprintf("Job %s (%s) %s: %s", j.JID, what, verb, reason.Text),
		JID:        j.JID,
		Status:     status,
		Reason:     reason.Text,
		ReasonCode: reason.Code,
		User:       j.User,
		Cause:      j.Cause,
		Counts:     maps.Clone(j.Runner.Counts()),
	})
}

func (o *Outbox) hearsAudit() bool {
	return slices.ContainsFunc(o.all, func(n *notifier) bool {
		return slices.Contains(n.spec.When, catalog.Audit) || slices.Contains(n.spec.When, catalog.KeyPending)
	})
}

// HearAudit posts the notifications of some audit entries. The tables are then written even if there are none,
// so that every entry after the tables' last record is one that has not been heard.
func (o *Outbox) HearAudit(now time.Time, entries []bus.AuditEntry) {
	if len(entries) == 0 || !o.hearsAudit() {
		return
	}
	o.audited.Put("", new(now.UTC()))
	for _, entry := range entries {
		if entry.Action == "keys.pend" {
			text := fmt.Sprintf("The key of %s waits to be accepted: %s", entry.Name, entry.Detail)
			o.Post(now, catalog.KeyPending, bus.NotificationData{Text: text, Name: entry.Name})
		}
		words := []string{entry.User, entry.Action, entry.Name, entry.JID}
		if entry.Refused != "" {
			words = append(words, "was refused")
		}
		text := "Audit: " + strings.Join(strings.Fields(strings.Join(words, " ")), " ")
		o.Post(now, catalog.Audit, bus.NotificationData{Text: text, Audit: &entry})
	}
}

// RecoverAudit hears the audit entries from a position on, which a crash has parted from their notifications.
func (o *Outbox) RecoverAudit(ctx context.Context, now time.Time, from journal.Reader, position uint64) error {
	if !o.hearsAudit() {
		return nil
	}
	for record, err := range from.Read(ctx, access.AuditSubjects, position) {
		if err != nil {
			return err
		}
		for line := range bytes.Lines(record.Data) {
			var entry bus.AuditEntry
			if err := bus.Decode(line, &entry); err != nil {
				return fmt.Errorf("record %s: %w", record.Subject, err)
			}
			if !entry.Time.Before(o.listensSince) {
				o.HearAudit(now, []bus.AuditEntry{entry})
			}
		}
	}
	return nil
}
