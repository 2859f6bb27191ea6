package jobs

import (
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const jidLayout = "20060102150405.000000"

// An Index knows every job in the journal, and which of them are in memory.
type Index struct {
	jids      []string // Oldest first.
	known     map[string]*knownJob
	live      map[string]*Job
	requests  map[string]string   // The jid for each request id.
	retries   map[string][]string // The retries of each job that has any, oldest first.
	newest    time.Time           // The latest time that a jid names.
	forgotten map[string]bool     // Jobs that are no more, and whose records are still to be purged.
}

// A knownJob is the little that stays in memory of every job.
type knownJob struct {
	request    joblog.Request
	retryOf    string
	summarized bool // Its summary is stored.
	complete   bool // It is certain to await no late return.
}

func newIndex() Index {
	return Index{
		known:     map[string]*knownJob{},
		live:      map[string]*Job{},
		requests:  map[string]string{},
		retries:   map[string][]string{},
		forgotten: map[string]bool{},
	}
}

func (x *Index) add(jid string, r joblog.Request) {
	x.jids = append(x.jids, jid)
	x.known[jid] = &knownJob{request: r}
	if r != joblog.NoRequest {
		x.requests[r.ID] = jid
	}
}

func (x *Index) addRetry(jid, first string) {
	x.known[jid].retryOf = first
	x.retries[first] = append(x.retries[first], jid)
}

// maxRetries bounds the retries that are told of one job.
const maxRetries = 20

// Retries returns the summaries of a job's latest retries, and of theirs, oldest first.
func (x *Index) Retries(jid string) (summaries []bus.Record) {
	jids := slices.Clone(x.retries[jid])
	for i := 0; i < len(jids); i++ {
		jids = append(jids, x.retries[jids[i]]...)
	}
	slices.Sort(jids)
	for _, retry := range jids[max(len(jids)-maxRetries, 0):] {
		summaries = append(summaries, x.Summary(retry))
	}
	return summaries
}

// load reads the sorted [joblog.Subjects] of the journal, and returns the jobs that have no summary.
func (x *Index) load(subjects []string) (unfinished []string) {
	for _, subject := range subjects {
		if request, isSubmission := joblog.RequestIn(subject); isSubmission {
			x.add(joblog.JIDOf(subject), request)
		}
	}
	for _, subject := range subjects {
		jid := joblog.JIDOf(subject)
		if x.known[jid] == nil { // A purge was cut short.
			x.forgotten[jid] = true
		} else if subject == joblog.EndSubject(jid) {
			x.known[jid].summarized = true
		} else if first := joblog.RetriedIn(subject); first != "" {
			x.addRetry(jid, first)
		}
	}
	for _, jid := range x.jids {
		if !x.known[jid].summarized {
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
	t, _ := time.Parse(jidLayout, jid[:14]+"."+jid[14:]) // Only NextJID makes jids.
	return t
}

// NextJID returns the time in UTC, as Salt writes a jid. It is always after the last, even if the clock goes back.
func (x *Index) NextJID(now time.Time) string {
	x.newest = time.UnixMicro(max(now.UnixMicro(), x.newest.UnixMicro()+1)).UTC()
	return jidAt(x.newest)
}

func jidAt(t time.Time) string { return strings.Replace(t.UTC().Format(jidLayout), ".", "", 1) }

// Repeated returns the job that the same request made before, if there is one.
func (x *Index) Repeated(r joblog.Request) (jid string, err error) {
	jid = x.requests[r.ID]
	if jid != "" && x.known[jid].request != r {
		const text = "this request id was used for job %s, whose spec differs; choose a new one"
		return "", wire.Refuse(bus.CodeInvalid, text, jid)
	}
	return jid, nil
}

// MayAwaitLate reports whether a job that is out of memory is worth reading back for a late return.
func (x *Index) MayAwaitLate(jid string) bool { return x.known[jid] != nil && !x.known[jid].complete }

// InMemory returns the jids of the jobs that are in memory, oldest first.
func (x *Index) InMemory() []string { return slices.Sorted(maps.Keys(x.live)) }

// Summary returns the record, without minions, of a job that is in memory. Of any other it gives only the jid.
func (x *Index) Summary(jid string) bus.Record {
	if j := x.live[jid]; j != nil {
		return j.summary()
	}
	return bus.Record{JID: jid}
}

// List returns the summaries of up to limit jobs of those that are [Index.Listed].
func (x *Index) List(now time.Time, r bus.ListRequest, limit int) (page []bus.Record) {
	for jid := range x.Listed(now, r) {
		if len(page) == limit {
			break
		}
		page = append(page, x.Summary(jid))
	}
	return page
}

// Listed yields jids, newest first, and whether each job is in memory. It goes by a request's
// cursor, by its ages, by JIDs and by Unfinished. The other filters are the caller's.
func (x *Index) Listed(now time.Time, r bus.ListRequest) iter.Seq2[string, bool] {
	jids := x.jids
	if r.JIDs != nil {
		jids = slices.Compact(slices.Sorted(slices.Values(r.JIDs)))
		jids = slices.DeleteFunc(jids, func(jid string) bool { return x.known[jid] == nil })
	}
	keepBefore := func(jid string) {
		end, _ := slices.BinarySearch(jids, jid)
		jids = jids[:end]
	}
	if r.Cursor != "" {
		keepBefore(r.Cursor)
	}
	if r.OlderThan > 0 {
		keepBefore(jidAt(now.Add(-time.Duration(r.OlderThan))))
	}
	if r.NewerThan > 0 {
		r.After = max(r.After, jidAt(now.Add(-time.Duration(r.NewerThan))))
	}
	return func(yield func(string, bool) bool) {
		for _, jid := range slices.Backward(jids) {
			if jid <= r.After {
				return
			}
			j := x.live[jid]
			if j != nil && j.Gate != "" {
				continue
			}
			isWanted := !r.Unfinished || j != nil && !j.Ended()
			if isWanted && !yield(jid, j != nil) {
				return
			}
		}
	}
}

// NextFinished returns the oldest job after a jid that is finished and out of memory, if there is one.
func (x *Index) NextFinished(after string) string {
	i, _ := slices.BinarySearch(x.jids, after)
	for _, jid := range x.jids[i:] {
		if jid > after && x.live[jid] == nil {
			return jid
		}
	}
	return ""
}

// Forget drops a job from the index, unless it is in memory. Its records are then to be purged.
// It returns the request that it has forgotten with the job, if any.
func (x *Index) Forget(jid string) joblog.Request {
	i, exists := slices.BinarySearch(x.jids, jid)
	if !exists || x.live[jid] != nil {
		return joblog.NoRequest
	}
	request := x.known[jid].request
	if x.requests[request.ID] == jid {
		delete(x.requests, request.ID)
	}
	x.forgetRetry(jid)
	delete(x.known, jid)
	x.jids = slices.Delete(x.jids, i, i+1)
	x.forgotten[jid] = true
	return request
}

func (x *Index) forgetRetry(jid string) {
	first := x.known[jid].retryOf
	x.retries[first] = slices.DeleteFunc(x.retries[first], func(retry string) bool { return retry == jid })
	if len(x.retries[first]) == 0 {
		delete(x.retries, first)
	}
}

// Forgotten returns the jobs whose records are to be purged.
func (x *Index) Forgotten() []string { return slices.Sorted(maps.Keys(x.forgotten)) }

// Purged notes that a forgotten job's records are gone.
func (x *Index) Purged(jid string) { delete(x.forgotten, jid) }
