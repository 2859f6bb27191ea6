// Package why finds what the failed minions of a job have in common. It is pure.
//
// Each value of a grain, each site and each earlier job is a guess. A guess is a finding if a one-sided Fisher's
// exact test, corrected for the number of guesses, says that chance would rarely give it so many of the failures.
package why

import (
	"cmp"
	"fmt"

	"github.com/brine/brine/bus"
)

const (
	// level is the most that a finding's corrected p may be, and so bounds how often chance alone gives one.
	level       = 0.05
	maxFindings = 5
)

// A Fate is what a target counts as.
type Fate int

// The fates. Only failures and successes are tested.
const (
	Aside   Fate = iota // It says nothing of the job, as when it was down.
	Pending             // It has yet to run.
	Success
	Failure
)

// A Minion is a target of the job.
type Minion struct {
	ID   string
	Fate Fate
	Site string
	// Grains are nil if they are not known.
	Grains map[string]any
}

// A Job is one that ran shortly before.
type Job struct {
	JID string
	// What says in a few words what it did.
	What string
	// On has the indexes of the minions on which it ran, each once.
	On []int
}

// Evidence is all that is known of a job.
type Evidence struct {
	Minions []Minion
	Earlier []Job
	// Delimiter is that of the job's targets, with which an exclude will be read.
	Delimiter string
}

// Explain returns all of the reply but the jid. Its work grows with the size of the evidence, and no faster.
//
// Each finding after the first is tested among the minions that no earlier finding has. So what only
// goes along with a cause, such as the racks that have the bad kernel, is no finding.
func Explain(e Evidence) bus.Why {
	guesses, notices := gather(e)
	why := weigh(e, guesses)
	why.Notices = notices
	return why
}

// weigh tests the guesses against the minions' fates.
func weigh(e Evidence, guesses []*guess) bus.Why {
	everyone := newSample(e.Minions)
	all := everyone.total()
	why := bus.Why{Failures: all.failures, Successes: all.successes, Pending: all.pending, Findings: []bus.Finding{}}
	why.Summary = obstacle(all)
	if why.Summary != "" {
		return why
	}
	splits := splitsOf(guesses, everyone)
	rest := newSample(e.Minions)
	p := 0.0
	for len(why.Findings) < maxFindings {
		best := likeliest(splits, rest)
		why.Guesses = cmp.Or(why.Guesses, best.guesses)
		p = max(p, best.p*float64(max(best.guesses, why.Guesses))) // A later finding stands on the earlier ones.
		if best.split == nil || p > level {
			break
		}
		like := best.split.first().marks(len(e.Minions))
		why.Findings = append(why.Findings, best.split.finding(e, all, like, p))
		rest.remove(like)
	}
	why.Summary = conclusion(why)
	return why
}

// obstacle says why nothing can be tested, if so.
func obstacle(all tally) string {
	switch {
	case all.failures == 0:
		return "No minion has failed, so there is nothing to explain."
	case all.successes == 0:
		return "No minion has succeeded, so there is nothing to compare the failures with."
	case all.failures == 1:
		return "Only one minion has failed, which is too few to have anything in common."
	default:
		return ""
	}
}

func conclusion(why bus.Why) string {
	compared := count(why.Failures, "failure", "failures") + " and " + count(why.Successes, "success", "successes")
	guesses := count(why.Guesses, "guess", "guesses")
	switch {
	case len(why.Findings) == 1:
		return fmt.Sprintf("This is a correlation, and need not be the cause; its p is corrected for %s.", guesses)
	case len(why.Findings) > 1:
		return fmt.Sprintf("These are correlations, and need not be causes; each p is corrected for %s.", guesses)
	case why.Guesses == 0:
		return fmt.Sprintf("With %s, no grain, site or earlier job could be told from chance.", compared)
	default:
		return fmt.Sprintf("Of %s, none tells the %s apart better than chance would.", guesses, compared)
	}
}

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
