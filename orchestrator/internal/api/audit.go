package api

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// auditAPI has the verb that reads the audit trail.
type auditAPI struct{ *Options }

func (a auditAPI) verbs() verbs { return verbs{bus.VerbAudit: handle(readAll, a.list)} }

type auditFilter struct {
	user, action, name glob
	jid                string
	onlyRefused        bool
	oldest             time.Time
}

func (f auditFilter) takes(e bus.AuditEntry) bool {
	switch {
	case f.jid != "" && f.jid != e.JID, f.onlyRefused && e.Refused == "", e.Time.Before(f.oldest):
		return false
	default:
		return f.user.matches(e.User) && f.action.matches(e.Action) && f.name.matches(e.Name)
	}
}

func (a auditAPI) list(ctx context.Context, _ core.Caller, r bus.AuditRequest) (bus.Page[bus.AuditEntry], error) {
	var faults document.FaultList
	f := auditFilter{
		user:        parseGlob(&faults, "user", r.User),
		action:      parseGlob(&faults, "action", r.Action),
		name:        parseGlob(&faults, "name", r.Name),
		jid:         r.JID,
		onlyRefused: r.Refused,
	}
	from, err := strconv.ParseUint("0"+r.Cursor, 10, 64)
	if err != nil {
		faults.Add(errCursor)
	}
	if len(faults) > 0 {
		return bus.Page[bus.AuditEntry]{}, wire.Invalid(faults.Err())
	}
	if r.NewerThan > 0 {
		f.oldest = time.Now().Add(-time.Duration(r.NewerThan))
	}
	if r.NewerThan > 0 && from == 0 {
		from, err = a.startOfDay(ctx, f.oldest)
	}
	if err != nil {
		return bus.Page[bus.AuditEntry]{}, err
	}
	return a.read(ctx, f, a.Timeline().Skip(from, f.oldest))
}

// read returns one page. It ends with a whole record of the journal, which may have many entries.
func (a auditAPI) read(ctx context.Context, f auditFilter, from uint64) (bus.Page[bus.AuditEntry], error) {
	page := bus.Page[bus.AuditEntry]{Items: []bus.AuditEntry{}}
	size := 0
	began := time.Now()
	for record, err := range a.Journal.Read(ctx, access.AuditSubjects, from) {
		if err != nil {
			return page, err
		}
		for line := range bytes.Lines(record.Data) {
			var e bus.AuditEntry
			if err := bus.Decode(line, &e); err != nil {
				return page, fmt.Errorf("record %d of the audit trail: %w", record.First, err)
			}
			if f.takes(e) {
				page.Items = append(page.Items, e)
				size += len(line)
			}
		}
		if size > bus.MaxRequest || time.Since(began) > searchTime {
			page.Next = strconv.FormatUint(record.Next, 10)
			break
		}
	}
	return page, nil
}

// startOfDay returns where in the journal the first day starts that may have entries since a time.
func (a auditAPI) startOfDay(ctx context.Context, since time.Time) (uint64, error) {
	days, err := a.Journal.Subjects(ctx, access.AuditSubjects)
	if len(days) == 0 {
		return 0, err
	}
	i, _ := slices.BinarySearch(days, access.AuditSubject(since))
	for record, err := range a.Journal.Read(ctx, days[min(i, len(days)-1)], 0) {
		return record.First, err
	}
	return 0, nil
}
