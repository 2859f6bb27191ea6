package bus

// A Why says what the failed minions of a job have in common. Its findings are correlations, and not causes.
type Why struct {
	JID string `json:"jid"`
	// Failures have failed, timed out or were interrupted, and Successes have done all their calls.
	Failures  int `json:"failures"`
	Successes int `json:"successes"`
	// Pending have yet to run: they wait or run now, or a job that stopped has skipped them.
	Pending int `json:"pending"`
	// Guesses is the number of tests for which each P is corrected.
	Guesses int `json:"guesses"`
	// Findings has the likeliest first, and is never nil.
	Findings []Finding `json:"findings"`
	// Summary is one sentence for people: that the findings are correlations, or why there is none.
	Summary string   `json:"summary"`
	Notices []string `json:"notices,omitempty"`
}

// A FindingKind says what the minions of a [Finding] share.
type FindingKind string

// The kinds of finding.
const (
	FindingGrain FindingKind = "grain" // Their Grain has Value.
	FindingSite  FindingKind = "site"  // They are at the site Value.
	FindingJob   FindingKind = "job"   // The job JID ran on them shortly before.
)

// A Finding is something that more of the failures share than chance explains.
type Finding struct {
	Kind FindingKind `json:"kind"`
	// Grain is a path, with colons between its keys.
	Grain string `json:"grain"`
	Value string `json:"value"`
	JID   string `json:"jid,omitempty"`
	// Failures, Successes and Pending count those of the job's that are like that.
	Failures  int `json:"failures"`
	Successes int `json:"successes"`
	Pending   int `json:"pending"`
	// P is that of a one-sided Fisher's exact test, multiplied by the number of guesses.
	P float64 `json:"p"`
	// Text says it in a sentence. It quotes what minions have reported.
	Text string `json:"text"`
	// Exclude is a compound target that names, of the job's targets, exactly those that are like that.
	// It is empty if that would take too long a list.
	Exclude string `json:"exclude"`
}
