package jobs

import (
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/turn"
)

const jidLayout = "20060102150405.000000"

// index is the little that is kept in memory of every job in the journal.
type index struct {
	jids     []string // Oldest first.
	known    map[string]*known
	requests map[string]string // The jid for each request id.
	newest   time.Time         // That a jid names.
}

type known struct {
	request  request
	ended    bool // Its summary is stored.
	complete bool // It is certain to await no late return.
}

func newIndex() index { return index{known: map[string]*known{}, requests: map[string]string{}} }

func (x *index) add(jid string, r request) {
	x.jids, x.known[jid] = append(x.jids, jid), &known{request: r}
	if r.id != noRequest {
		x.requests[r.id] = jid
	}
}

// Index reads the sorted [Subjects] of the journal, and returns the jobs that
// are to be restored because they have no summary.
func (x *index) Index(subjects []string) (unfinished []string) {
	ended := map[string]bool{}
	for _, subject := range subjects {
		switch t := strings.Split(subject, "."); {
		case len(t) == 5 && t[2] == newPart:
			x.add(t[1], request{t[3], t[4]})
		case len(t) == 3 && t[2] == endPart:
			ended[t[1]] = true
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
	return strings.Replace(x.newest.Format(jidLayout), ".", "", 1)
}

// Repeated returns the job that the same request made before, if there is one.
func (x *index) Repeated(user string, spec batch.Spec) (jid string, err error) {
	r := requestOf(user, spec)
	if jid = x.requests[r.id]; jid != "" && x.known[jid].request != r {
		return "", turn.Refuse(bus.CodeInvalid, "request id %q was used for job %s, whose spec differs; choose a new one", spec.RequestID, jid)
	}
	return jid, nil
}

// Forget drops a job that is not in memory, and is no longer in the journal or never was whole.
func (x *index) Forget(jid string) {
	if k := x.known[jid]; k != nil && x.requests[k.request.id] == jid {
		delete(x.requests, k.request.id)
	}
	delete(x.known, jid)
	if i, ok := slices.BinarySearch(x.jids, jid); ok {
		x.jids = slices.Delete(x.jids, i, i+1)
	}
}
