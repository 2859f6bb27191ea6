package api

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/wire"
)

func (s *Server) audit(ctx context.Context, _ caller, r bus.AuditRequest) (page bus.Page[bus.AuditEntry], err error) {
	var g globs
	user, action, name := g.parse("user", r.User), g.parse("action", r.Action), g.parse("name", r.Name)
	from, err := strconv.ParseUint("0"+r.Cursor, 10, 64)
	if err != nil {
		g = append(g, errors.New("cursor: it is not from an earlier reply; leave it out to start again"))
	}
	if len(g) > 0 {
		return page, wire.Invalid(errors.Join(g...))
	}
	var oldest time.Time
	if r.NewerThan > 0 {
		if oldest = time.Now().Add(-time.Duration(r.NewerThan)); from == 0 {
			from, err = s.auditFrom(ctx, oldest)
		}
	}
	page.Items = []bus.AuditEntry{}
	size, began := 0, time.Now()
	for record, failed := range s.Journal.Read(ctx, access.AuditSubjects, from) {
		if err = errors.Join(err, failed); err != nil {
			break
		}
		for line := range bytes.Lines(record.Data) {
			var e bus.AuditEntry
			if err := bus.Decode(line, &e); err != nil {
				return page, fmt.Errorf("record %d of the audit trail: %w", record.First, err)
			}
			if matches(user, e.User) && matches(action, e.Action) && matches(name, e.Name) &&
				(r.JID == "" || r.JID == e.JID) && (!r.Refused || e.Refused != "") && !e.Time.Before(oldest) {
				page.Items, size = append(page.Items, e), size+len(line)
			}
		}
		if size > bus.MaxRequest || time.Since(began) > searchTime {
			page.Next = strconv.FormatUint(record.Next, 10)
			break
		}
	}
	return page, err
}

// auditFrom returns where the first day starts that may have entries since a time.
func (s *Server) auditFrom(ctx context.Context, since time.Time) (uint64, error) {
	days, err := s.Journal.Subjects(ctx, access.AuditSubjects)
	if len(days) == 0 {
		return 0, err
	}
	i, _ := slices.BinarySearch(days, access.AuditSubject(since))
	for record, err := range s.Journal.Read(ctx, days[min(i, len(days)-1)], 0) {
		return record.First, err
	}
	return 0, nil
}
