package render

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/brine/brine/bus"
)

const jobsShown = 3

// Jobs names the first few of so many jobs, each with its user.
func Jobs(jobs []bus.JobOf, count int) string {
	var names []string
	for _, job := range jobs[:min(len(jobs), jobsShown)] {
		names = append(names, fmt.Sprintf("%s (%s)", job.JID, job.User))
	}
	if count > len(names) {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), count-len(names))
	}
	return cmp.Or(strings.Join(names, ", "), "-")
}

// Obstacle says who is in a job's way, if anyone is, to follow the name of what it waits for.
func Obstacle(o bus.Obstacle) string {
	switch {
	case len(o.HeldBy) > jobsShown:
		return ", held by " + Jobs(o.HeldBy, 0) + " and others"
	case len(o.HeldBy) > 0:
		return ", held by " + Jobs(o.HeldBy, 0)
	case o.DueTo.JID != "":
		return ", due to " + Jobs([]bus.JobOf{o.DueTo}, 0)
	default:
		return ""
	}
}

// waiting says why a job waits.
func waiting(record *bus.Record, o bus.Obstacle) string {
	line := fmt.Sprintf("Job %s is %s", record.JID, record.Reason)
	if len(record.Spec.Locks) > 1 && o.Lock != "" {
		line += ": first for " + o.Lock
	}
	return oneLine(line + Obstacle(o) + ".")
}
