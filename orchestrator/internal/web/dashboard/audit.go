package dashboard

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/web/httpauth"
)

// maxAudit is how many of the newest entries can be paged through.
const maxAudit = 5000

type auditPage struct {
	Entries table[bus.AuditEntry] `json:"entries"`
	// Older counts the entries that match and are beyond the last page.
	Older int `json:"older"`
}

// listAudit has the newest entries first, although the trail is read from the oldest.
func listAudit(ctx context.Context, v viewer) (page auditPage, err error) {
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
			return page, httpauth.Invalid(err)
		}
	}
	var newest []bus.AuditEntry
	err = v.Audit(ctx, request, func(e bus.AuditEntry) error {
		if len(newest) == maxAudit {
			newest = newest[1:]
			page.Older++
		}
		newest = append(newest, e)
		return nil
	})
	slices.Reverse(newest)
	page.Entries = pageOf(newest, v.query.Get("from"))
	return page, err
}
