package bus

import (
	"cmp"
	"strings"
)

// DefaultPort is where a master listens unless told otherwise.
const DefaultPort = "4555"

// Subjects that match every minion's reports, every enrolment and every event.
const (
	AllReports    = "brine.from.>"
	AllEnrolments = "brine.enrol.*"
	AllEvents     = "brine.event.>"
)

// FleetOwner owns the events that belong to no user's job.
const FleetOwner = "_fleet"

// Escape makes an id one token of a subject. Ids cannot contain a tilde.
func Escape(id string) string { return strings.ReplaceAll(id, ".", "~") }

// Unescape undoes [Escape].
func Unescape(token string) string { return strings.ReplaceAll(token, "~", ".") }

// OrderSubject reaches one running agent of a minion or, if agent is empty, all of them.
func OrderSubject(minion, agent string) string {
	return "brine.to." + Escape(minion) + "." + cmp.Or(agent, "_")
}

// ReportSubject carries a minion's reports of one kind. The job is named in
// [JobHeader], because the server keeps a cache entry for every subject that a
// connection uses, and with the job in it that would grow with every batch.
func ReportSubject(minion string, kind Kind) string {
	return "brine.from." + Escape(minion) + "." + string(kind)
}

// JobHeader holds the jid that a report concerns, if any.
const JobHeader = "Job"

// EnrolSubjects are where the holder of a key asks to be accepted, and is answered.
func EnrolSubjects(key string) (ask, answer string) {
	return "brine.enrol." + key, "brine.enrolled." + key
}

// TokenEnrolSubject is where to ask through a tunnel. There only a join token counts.
func TokenEnrolSubject(key string) string { return "brine.enrol." + key + ".token" }

// APISubject takes a user's requests for a verb.
func APISubject(user, verb string) string { return "brine.api." + Escape(user) + "." + verb }

// InboxPrefix starts every subject on which a user may be answered.
func InboxPrefix(user string) string { return "brine.inbox." + Escape(user) }

// EventsOf matches the events of one owner.
func EventsOf(owner string) string { return "brine.event." + Escape(owner) + ".>" }

// EventSubject carries the events with a tag.
func EventSubject(owner, tag string) string {
	_, rest, _ := strings.Cut(tag, "/")
	return "brine.event." + Escape(owner) + "." + strings.ReplaceAll(Escape(rest), "/", ".")
}

// Sender returns whom the subject of a report, an enrolment or a request
// names: the minion, the key or the user.
func Sender(subject string) string { return Unescape(tokens(subject)[2]) }

// IsJID reports whether s has the form of a job id: twenty digits.
func IsJID(s string) bool { return len(s) == 20 && strings.Trim(s, "0123456789") == "" }

// tokens returns the first five tokens of a subject, which are all that route it.
func tokens(subject string) (t [5]string) {
	for i := range t {
		t[i], subject, _ = strings.Cut(subject, ".")
	}
	return t
}
