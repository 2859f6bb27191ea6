package access

import (
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// AuditSubjects matches audit.<day>, whose records have an entry a line.
const AuditSubjects = "audit.>"

// AuditSubject holds a day's entries. Days sort as their subjects do.
func AuditSubject(day time.Time) string { return "audit." + day.UTC().Format("20060102") }

// recordSize keeps a record well within a reply, since a page cannot end in the middle of a record.
const recordSize = 64 << 10

// AuditWrites returns the records for some entries.
func AuditWrites(now time.Time, entries []bus.AuditEntry) (writes []journal.Write) {
	for _, entry := range entries {
		if len(writes) == 0 || len(writes[len(writes)-1].Data) > recordSize {
			writes = append(writes, journal.Write{Subject: AuditSubject(now)})
		}
		last := &writes[len(writes)-1]
		last.Data = append(append(last.Data, wire.Encode(entry)...), '\n')
	}
	return writes
}
