// Package joblog owns what the journal holds of a job: its subjects, its records, and the events that they stand for.
//
// A job has up to four subjects:
//
//	job.<jid>.new.<request>.<spec>   its Submission; the hashes make the subjects alone an index of requests
//	job.<jid>.retry.<first>          nothing; the subject alone says that it is a retry of the job <first>
//	job.<jid>.log                    its entries, one a line, many to a record
//	job.<jid>.end                    its bus.Record without minions, once its done event has gone out
//
// Events are derived from those records and nothing else, so an event that is
// replayed or emitted again is the same to the byte. kinds.go has the one table
// of the kinds of entry.
package joblog

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// Subjects matches the subjects of all jobs.
const Subjects = "job.>"

// The third token of a job's subjects.
const (
	newPart   = "new"
	retryPart = "retry"
	logPart   = "log"
	endPart   = "end"
)

func allSubjectsOf(jid string) string { return "job." + jid + ".>" }

// SubmissionSubject matches the subject of a job's [Submission].
func SubmissionSubject(jid string) string { return "job." + jid + "." + newPart + ".>" }

// LogSubject holds a job's entries.
func LogSubject(jid string) string { return "job." + jid + "." + logPart }

// EndSubject holds a finished job's summary.
func EndSubject(jid string) string { return "job." + jid + "." + endPart }

// RetrySubject says that a job is a retry of another.
func RetrySubject(jid, first string) string { return "job." + jid + "." + retryPart + "." + first }

// RetriedIn returns the first job of a [RetrySubject], and nothing for any other subject.
func RetriedIn(subject string) string {
	_, first, _ := strings.Cut(subject, "."+retryPart+".")
	return first
}

// JIDOf returns the job that a subject of the journal belongs to, if any.
func JIDOf(subject string) string {
	rest, ofJob := strings.CutPrefix(subject, "job.")
	if !ofJob {
		return ""
	}
	jid, _, _ := strings.Cut(rest, ".")
	return jid
}

// A Request is a user's request id and what was asked with it, both hashed.
type Request struct{ ID, Asked string }

// NoRequest stands for a request without an id, which is never taken for a repeat.
var NoRequest = Request{"_", "_"}

// RequestOf names a request.
func RequestOf(user, id string, asked any) Request {
	if id == "" {
		return NoRequest
	}
	hash := func(data []byte) string {
		sum := sha256.Sum256(data)
		return hex.EncodeToString(sum[:16])
	}
	return Request{ID: hash([]byte(user + " " + id)), Asked: hash(wire.Encode(asked))}
}

// Subject holds the submission that the request has led to.
func (r Request) Subject(jid string) string {
	return strings.Join([]string{"job", jid, newPart, r.ID, r.Asked}, ".")
}

// RequestIn returns the request that a subject names, if the subject is that of a submission.
func RequestIn(subject string) (r Request, isSubmission bool) {
	tokens := strings.Split(subject, ".")
	if len(tokens) != 5 || tokens[2] != newPart {
		return Request{}, false
	}
	return Request{ID: tokens[3], Asked: tokens[4]}, true
}

// ReturnName names the chunks of a return. It also ends the id of the events that have that return.
func ReturnName(minion string, try batch.Try) string {
	if try == (batch.Try{}) {
		return minion
	}
	return fmt.Sprintf("%s/%d-%d", minion, try.Call, try.Attempt)
}
