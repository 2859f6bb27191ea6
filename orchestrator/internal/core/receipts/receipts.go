// Package receipts remembers the requests that have changed something, so that one which is resent acts only once.
//
// A job's submission is the receipt of the request that started it. This part has the receipts of all other
// requests, and of the jobs that retention has dropped early.
//
// It does no I/O and reads no clock.
package receipts

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// Subjects matches receipts.<time>, whose records have a receipt a line. All of a subject expire at that Unix time.
const (
	Subjects = prefix + ">"
	prefix   = "receipts."
)

const (
	// maxUserBytes bounds the replies that are kept for one user.
	maxUserBytes = 64 << 20
	// overhead is what a receipt takes beside its reply.
	overhead = 256
	// maxJobs bounds the receipts of jobs.
	maxJobs = 1_000_000
)

// A Receipt says what has become of a request. With neither a Reply nor a JID, it says only that the request was begun.
type Receipt struct {
	ID    string `json:"id"`
	Asked string `json:"asked"`
	// User has been given Reply, which is sealed, since it may hold a token.
	User  string `json:"user,omitempty"`
	Reply []byte `json:"reply,omitempty"`
	// JID is the job that the request has started.
	JID string `json:"jid,omitempty"`
}

// Receipts is not safe for concurrent use.
type Receipts struct {
	outdated effects.Outdated
	byID     map[string]Receipt
	// byExpiry has the ids in each subject, and nextExpiry is the earliest of those times.
	byExpiry   map[int64][]string
	nextExpiry time.Time
	userBytes  map[string]int
	jobs       int

	begun, finished []journal.Write // Of the turn.
}

// New returns the part with no receipts.
func New(outdated effects.Outdated) *Receipts {
	return &Receipts{
		outdated:  outdated,
		byID:      map[string]Receipt{},
		byExpiry:  map[int64][]string{},
		userBytes: map[string]int{},
	}
}

// Recover reads the receipts.
func (r *Receipts) Recover(ctx context.Context, _ time.Time, from journal.Store) error {
	records, err := from.ReadAll(ctx, Subjects, 0, nil)
	for _, record := range records {
		expiry, _ := strconv.ParseInt(strings.TrimPrefix(record.Subject, prefix), 10, 64) // Only write names one.
		for line := range bytes.Lines(record.Data) {
			var receipt Receipt
			if err := bus.Decode(line, &receipt); err != nil {
				return fmt.Errorf("record %s: %w", record.Subject, err)
			}
			r.index(expiry, receipt)
		}
	}
	return err
}

func (r *Receipts) index(expiry int64, receipt Receipt) {
	r.drop(receipt.ID)
	r.byID[receipt.ID] = receipt
	r.count(receipt, 1)
	r.byExpiry[expiry] = append(r.byExpiry[expiry], receipt.ID)
	r.nextExpiry = effects.Earliest(r.nextExpiry, time.Unix(expiry, 0))
}

func (r *Receipts) drop(id string) {
	if receipt, known := r.byID[id]; known {
		r.count(receipt, -1)
		delete(r.byID, id)
	}
}

func (r *Receipts) count(receipt Receipt, sign int) {
	if receipt.JID != "" {
		r.jobs += sign
		return
	}
	r.userBytes[receipt.User] += sign * (overhead + len(receipt.Reply))
	if r.userBytes[receipt.User] == 0 {
		delete(r.userBytes, receipt.User)
	}
}

// Find returns the sealed reply to a request that has been carried out, and nil for a new request.
// It refuses a request that must not be carried out, and whose reply is not known.
func (r *Receipts) Find(request joblog.Request) (reply []byte, err error) {
	receipt, known := r.byID[request.ID]
	switch {
	case !known:
		return nil, nil
	case receipt.Asked != request.Asked:
		return nil, wire.Refuse(bus.CodeInvalid, "this request id was used for another request; choose a new one")
	case receipt.JID != "":
		const text = "this request has run as job %s, whose record was dropped early to stay within keep_jobs_bytes; " +
			"to run it again, choose a new request id"
		return nil, wire.Refuse(bus.CodeTooLate, text, receipt.JID)
	case receipt.Reply == nil:
		const text = "the master stopped while it was storing this change; check whether it was made"
		return nil, wire.Refuse(bus.CodeUncertain, text)
	default:
		return receipt.Reply, nil
	}
}

// CheckRoom refuses a user who has too many receipts to be given another.
func (r *Receipts) CheckRoom(user string) error {
	if r.userBytes[user] >= maxUserBytes {
		return wire.Refuse(bus.CodeUnavailable, "user %s has made too many changes at once; wait some minutes", user)
	}
	return nil
}

// AddReply keeps the sealed reply to a request that has been carried out in this turn, for [bus.ResendTime] at least.
func (r *Receipts) AddReply(now time.Time, user string, request joblog.Request, reply []byte) {
	expiry := now.Truncate(bus.ResendTime).Add(2 * bus.ResendTime).Unix()
	receipt := Receipt{ID: request.ID, Asked: request.Asked, User: user}
	r.begun = write(r.begun, expiry, receipt)
	receipt.Reply = reply
	r.finished = write(r.finished, expiry, receipt)
	r.index(expiry, receipt)
}

// AddJob keeps a request from starting a job again until some time. It reports whether there was room.
func (r *Receipts) AddJob(request joblog.Request, jid string, until time.Time) bool {
	if r.jobs >= maxJobs {
		return false
	}
	expiry := until.Truncate(time.Hour).Add(time.Hour).Unix()
	receipt := Receipt{ID: request.ID, Asked: request.Asked, JID: jid}
	r.finished = write(r.finished, expiry, receipt)
	r.index(expiry, receipt)
	return true
}

func subject(expiry int64) string { return prefix + strconv.FormatInt(expiry, 10) }

func write(writes []journal.Write, expiry int64, receipt Receipt) []journal.Write {
	return journal.AppendLine(writes, subject(expiry), wire.Encode(receipt))
}

// EndTurn drops what has expired, and returns the writes that go before and after all the others of the turn.
// So whatever prefix a crash leaves, no change is without a receipt, and no reply without its change.
func (r *Receipts) EndTurn(now time.Time) (first, last []journal.Write) {
	if !r.nextExpiry.IsZero() && now.After(r.nextExpiry) {
		r.expire(now)
	}
	first = r.begun
	last = r.finished
	r.begun = nil
	r.finished = nil
	return first, last
}

func (r *Receipts) expire(now time.Time) {
	r.nextExpiry = time.Time{}
	for expiry, ids := range r.byExpiry {
		if at := time.Unix(expiry, 0); !now.After(at) {
			r.nextExpiry = effects.Earliest(r.nextExpiry, at)
			continue
		}
		for _, id := range ids {
			r.drop(id)
		}
		delete(r.byExpiry, expiry)
		r.outdated.Add(subject(expiry))
	}
}
