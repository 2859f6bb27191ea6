// Package jobs joins the batches' windows to the journal, the minions and the
// event stream: it turns reports into a window's inputs, and a window's
// effects into records, orders and events.
//
// It does no I/O and reads no clock. One goroutine owns a [Board], tells it
// what happens, calls [Board.Step], and carries out the turn.
package jobs

import (
	"cmp"
	"container/heap"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/turn"
)

const maxLive = 10_000

// Fleet is what a board needs to know of the minions.
type Fleet interface {
	Presence(now time.Time, id, agent string) batch.Presence
	Agent(id string) string
	Clock(id, agent string, at time.Time) time.Duration
}

// Chores are what a step leaves for the caller to start, once the turn is stored.
type Chores struct {
	// Opened and Closed are the jobs that have come into memory and left it.
	Opened, Closed []string
	// Fetch holds returns whose chunks are to be fetched, and then reported again.
	Fetch []Report
	// Revive holds returns for jobs that are to be restored, and then reported again.
	Revive []Report
	// Serve holds the chunks of files that minions have asked for, and may have.
	Serve []FileRequest
	// WakeAt is when to step again if nothing happens, if ever.
	WakeAt time.Time
}

// A Board holds the jobs that are in memory, and an index of all.
type Board struct {
	fleet Fleet
	turn  *turn.Turn
	now   time.Time // Of the step under way.

	index
	live   map[string]*job
	timers timerHeap
	chores Chores
}

// New returns an empty board that puts what it decides in t.
func New(fleet Fleet, t *turn.Turn) *Board {
	return &Board{fleet: fleet, turn: t, index: newIndex(), live: map[string]*job{}}
}

// Submit admits a job, whose JID, PingJID and Received it sets. A repeated
// request gives the earlier job's jid and admits nothing.
func (b *Board) Submit(now time.Time, s Submission) (jid string, err error) {
	if jid, err = b.Repeated(s.User, s.Spec); jid != "" || err != nil {
		return jid, err
	}
	if len(b.live) >= maxLive {
		return "", turn.Refuse(bus.CodeUnavailable, "%d jobs are unfinished; wait, or cancel some", maxLive)
	}
	s.PingJID, s.JID, s.Received = b.nextJID(now), b.nextJID(now), now.UTC().Truncate(time.Microsecond)
	request := requestOf(s.User, s.Spec)
	b.add(s.JID, request)
	b.turn.Writes = append(b.turn.Writes, journal.Write{Subject: request.subject(s.JID), Data: turn.Encode(s)})
	j := b.newJob(s)
	b.emit(j, s.NewEvent())
	b.open(j)
	return s.JID, nil
}

func (b *Board) newJob(s Submission) *job {
	j := &job{
		Submission: s, seq: 1, agents: map[string]string{}, results: map[tryOf]*bus.Result{}, last: map[string]Entry{},
		streamed: map[string]time.Time{},
	}
	j.window = batch.New(s.Plan, func(id, sentFor string) batch.Presence { return b.fleet.Presence(b.now, id, j.agents[sentFor]) })
	return j
}

func (b *Board) open(j *job) {
	b.live[j.JID] = j
	heap.Push(&b.timers, j)
	b.chores.Opened = append(b.chores.Opened, j.JID)
}

// touch has a job stepped in this turn.
func (b *Board) touch(j *job) {
	if !j.wakeAt.IsZero() {
		j.wakeAt = time.Time{}
		heap.Fix(&b.timers, j.timer)
	}
}

// Steer changes the course of a job, by a method of its window that reports whether it was in time.
func (b *Board) Steer(jid string, steer func(*batch.Window) bool) error {
	j := b.live[jid]
	switch {
	case b.known[jid] == nil:
		return NotFound(jid)
	case j == nil || !steer(j.window):
		return turn.Refuse(bus.CodeTooLate, "job %s has already ended or been stopped; `brine jobs show %[1]s` says how", jid)
	}
	b.touch(j)
	return nil
}

// Resume resumes a job, unless the same request has done so before.
func (b *Board) Resume(now time.Time, r bus.ResumeRequest) error {
	return b.Steer(r.JID, func(w *batch.Window) bool {
		j := b.live[r.JID]
		if r.RequestID != "" && r.RequestID == j.resume {
			return true
		}
		j.resume = r.RequestID
		return w.Resume(now)
	})
}

// FilesInUse returns the SHA-256 of every file that a job in memory needs.
func (b *Board) FilesInUse() map[string]bool {
	used := map[string]bool{}
	for _, j := range b.live {
		for _, file := range j.Files {
			used[file.SHA256] = true
		}
	}
	return used
}

// Restored tells every job that the journal comes from a backup.
func (b *Board) Restored(now time.Time) {
	for _, j := range b.live {
		j.window.Restored(now, "restored from a backup")
		b.touch(j)
	}
}

// NotFound is the error for a jid that names no job.
func NotFound(jid string) error {
	return turn.Refuse(bus.CodeNotFound, "there is no job %.40q; `brine jobs list` shows those that are kept", jid)
}

// Resync tells a job, or with no jid all, that reports may have been lost.
func (b *Board) Resync(jid string) {
	for _, j := range b.live {
		if cmp.Or(jid, j.JID) == j.JID {
			j.window.Resync()
			b.touch(j)
		}
	}
}

// Step steps every job that has news or is due.
func (b *Board) Step(now time.Time) Chores {
	b.now = now
	for len(b.timers) > 0 && !b.timers[0].wakeAt.After(now) {
		j := b.timers[0]
		if j.wakeAt = b.step(j); j.wakeAt.IsZero() {
			b.close(j)
		} else {
			heap.Fix(&b.timers, j.timer)
		}
	}
	chores := b.chores
	if b.chores = (Chores{}); len(b.timers) > 0 {
		chores.WakeAt = b.timers[0].wakeAt
	}
	return chores
}

// close takes a job out of memory, and marks it as needing no successor's attention.
func (b *Board) close(j *job) {
	known := b.known[j.JID]
	if !known.ended {
		b.turn.Writes = append(b.turn.Writes, journal.Write{Subject: EndSubject(j.JID), Data: turn.Encode(j.summary())})
	}
	known.ended, known.complete = true, !j.window.AwaitsLate()
	heap.Remove(&b.timers, j.timer)
	delete(b.live, j.JID)
	b.chores.Closed = append(b.chores.Closed, j.JID)
}

// Summary returns the record, without minions, of a job that is in memory.
func (b *Board) Summary(jid string) (record bus.Record, inMemory bool) {
	if j := b.live[jid]; j != nil {
		return j.summary(), true
	}
	return bus.Record{JID: jid}, false
}

// Running returns how many jobs have not ended.
func (b *Board) Running() (n int) {
	for _, j := range b.live {
		if j.ended.IsZero() {
			n++
		}
	}
	return n
}

// List returns up to limit of the jids that a request asks for, newest first.
func (b *Board) List(r bus.ListRequest, limit int) (page []string) {
	end := len(b.jids)
	if r.Cursor != "" {
		end, _ = slices.BinarySearch(b.jids, r.Cursor)
	}
	for _, jid := range slices.Backward(b.jids[:end]) {
		if len(page) == limit || jid <= r.After {
			break
		}
		if j := b.live[jid]; !r.Unfinished || j != nil && j.ended.IsZero() {
			page = append(page, jid)
		}
	}
	return page
}

// timerHeap holds every job in memory, the one that is due first on top.
type timerHeap []*job

func (h timerHeap) Len() int { return len(h) }

func (h timerHeap) Less(i, j int) bool {
	return cmp.Or(h[i].wakeAt.Compare(h[j].wakeAt), cmp.Compare(h[i].JID, h[j].JID)) < 0
}

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].timer, h[j].timer = i, j
}

func (h *timerHeap) Push(x any) {
	j := x.(*job)
	j.timer, *h = len(*h), append(*h, j)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	j := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return j
}
