package dashboard

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/web/httpauth"
)

// maxAudit is how many of the newest entries can be paged through.
const maxAudit = 5000

type auditPage struct {
	Entries table[bus.AuditEntry] `json:"entries"`
	// HasOlder says that more entries match than the pages have.
	HasOlder bool `json:"has_older"`
}

// auditOverlap is how much is read again each time. It allows for a slow reply.
const auditOverlap = time.Minute

// followAudit reads the trail once, and from then on only its end.
func followAudit(ctx context.Context, v viewer, send func(any) error) error {
	request, err := v.auditRequest()
	if err != nil {
		return err
	}
	period := time.Duration(request.NewerThan)
	var trail auditTail
	var asked time.Time
	return polled(2*time.Second, func(ctx context.Context, v viewer) (auditPage, error) {
		if !asked.IsZero() {
			since := time.Since(asked) + auditOverlap
			request.NewerThan = batch.Duration(min(since, cmp.Or(period, since)))
		}
		asked = time.Now()
		var latest auditTail
		err := v.Audit(ctx, request, latest.add)
		trail.join(latest)
		newestFirst := slices.Clone(trail.entries)
		slices.Reverse(newestFirst)
		return auditPage{pageOf(newestFirst, v.query.Get("from")), trail.hasOlder}, err
	})(ctx, v, send)
}

func (v viewer) auditRequest() (bus.AuditRequest, error) {
	filter := func(name string) string { return strings.TrimSpace(v.query.Get(name)) }
	request := bus.AuditRequest{
		User:    filter("user"),
		Action:  filter("action"),
		Name:    filter("name"),
		JID:     filter("jid"),
		Refused: filter("show") == "refused",
	}
	if period := cmp.Or(filter("period"), "1d"); period != "all" {
		if err := request.NewerThan.UnmarshalText([]byte(period)); err != nil {
			return request, httpauth.Invalid(err)
		}
	}
	return request, nil
}

// An auditTail is the newest of some entries, the oldest first.
type auditTail struct {
	entries []bus.AuditEntry
	// since is the time of the first entry that it was given.
	since time.Time
	// hasOlder says that some have been dropped.
	hasOlder bool
}

func (t *auditTail) add(e bus.AuditEntry) error {
	t.since = cmp.Or(t.since, e.Time.Time)
	if len(t.entries) == maxAudit {
		t.entries = t.entries[1:]
		t.hasOlder = true
	}
	t.entries = append(t.entries, e)
	return nil
}

// join adds a later reading, which takes the place of the entries that it has read again.
func (t *auditTail) join(later auditTail) {
	if len(later.entries) == 0 {
		return
	}
	t.entries = slices.DeleteFunc(t.entries, func(e bus.AuditEntry) bool { return !e.Time.Before(later.since) })
	t.hasOlder = t.hasOlder || later.hasOlder
	for _, e := range later.entries {
		_ = t.add(e) // It never fails.
	}
}
