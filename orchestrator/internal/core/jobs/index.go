package jobs

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const jidLayout = "20060102150405.000000"

// index is the little that is kept in memory of every job in the journal.
type index struct {
	jids      []string // Oldest first.
	known     map[string]*known
	requests  map[string]string // The jid for each request id.
	newest    time.Time         // That a jid names.
	forgotten map[string]bool   // Jobs that are no more, and whose records are still to be purged.
}

type known struct {
	request  Request
	ended    bool // Its summary is stored.
	complete bool // It is certain to await no late return.
}

func newIndex() index {
	return index{known: map[string]*known{}, requests: map[string]string{}, forgotten: map[string]bool{}}
}

func (x *index) add(jid string, r Request) {
	x.jids, x.known[jid] = append(x.jids, jid), &known{request: r}
	if r.id != noRequest {
		x.requests[r.id] = jid
	}
}

// load reads the sorted [Subjects] of the journal, and returns the jobs that
// are to be restored because they have no summary.
func (x *index) load(subjects []string) (unfinished []string) {
	ended := map[string]bool{}
	for _, subject := range subjects {
		switch t := strings.Split(subject, "."); {
		case len(t) == 5 && t[2] == newPart:
			x.add(t[1], Request{t[3], t[4]})
		case len(t) == 3 && t[2] == endPart:
			ended[t[1]] = true
		}
	}
	for _, subject := range subjects {
		if jid := JIDOf(subject); x.known[jid] == nil { // A purge was cut short.
			x.forgotten[jid] = true
		}
	}
	for _, jid := range x.jids {
		if x.known[jid].ended = ended[jid]; !ended[jid] {
			unfinished = append(unfinished, jid)
		}
	}
	if len(x.jids) > 0 {
		x.newest = TimeOf(x.jids[len(x.jids)-1])
	}
	return unfinished
}

// TimeOf returns the time that a jid names.
func TimeOf(jid string) time.Time {
	t, _ := time.Parse(jidLayout, jid[:14]+"."+jid[14:]) // Only nextJID makes them.
	return t
}

// nextJID is the time in UTC, as Salt writes a jid, but always after the last even if the clock goes back.
func (x *index) nextJID(now time.Time) string {
	x.newest = time.UnixMicro(max(now.UnixMicro(), x.newest.UnixMicro()+1)).UTC()
	return jidAt(x.newest)
}

func jidAt(t time.Time) string { return strings.Replace(t.UTC().Format(jidLayout), ".", "", 1) }

// Repeated returns the job that the same request made before, if there is one.
func (x *index) Repeated(r Request) (jid string, err error) {
	if jid = x.requests[r.id]; jid != "" && x.known[jid].request != r {
		return "", wire.Refuse(bus.CodeInvalid, "this request id was used for job %s, whose spec differs; choose a new one", jid)
	}
	return jid, nil
}

// NextFinished returns the oldest job after a jid that is finished and out of memory, if there is one.
func (b *Board) NextFinished(after string) string {
	i, _ := slices.BinarySearch(b.jids, after)
	for _, jid := range b.jids[i:] {
		if jid > after && b.live[jid] == nil {
			return jid
		}
	}
	return ""
}

// Forget makes a job no more, unless it is in memory. Its records are then to be purged.
func (b *Board) Forget(jid string) {
	i, exists := slices.BinarySearch(b.jids, jid)
	if !exists || b.live[jid] != nil {
		return
	}
	if id := b.known[jid].request.id; b.requests[id] == jid {
		delete(b.requests, id)
	}
	delete(b.known, jid)
	b.jids, b.forgotten[jid] = slices.Delete(b.jids, i, i+1), true
}

// Forgotten returns the jobs whose records are to be purged.
func (x *index) Forgotten() []string { return slices.Sorted(maps.Keys(x.forgotten)) }

// Purged notes that a forgotten job's records are gone.
func (x *index) Purged(jid string) { delete(x.forgotten, jid) }
