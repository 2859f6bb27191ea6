package bus

// A Why says what the failed minions of a job have in common. Its findings are correlations, and not causes.
type Why struct {
	JID string `json:"jid"`
	// Step and StepJID are set for a workflow. All the rest is then about that step, which has the most failures.
	Step    string `json:"step,omitempty"`
	StepJID string `json:"step_jid,omitempty"`
	// Failures have failed, timed out or were interrupted, and Successes have done all their calls.
	Failures  int `json:"failures"`
	Successes int `json:"successes"`
	// Pending have yet to run: they wait for their turn, or a job that stopped has skipped them.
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

// A Presence makes a [Finding] one of whether minions have a grain at all, and not of its value.
type Presence string

// The presences.
const (
	GrainPresent Presence = "present"
	GrainAbsent  Presence = "absent"
)

// A Finding is something that more of the failures share than chance explains.
type Finding struct {
	Kind FindingKind `json:"kind"`
	// Grain is a path, with colons between its keys.
	Grain string `json:"grain"`
	// Value is that of the grain, the name of the site, or what the job did.
	Value    string   `json:"value"`
	Presence Presence `json:"presence,omitempty"`
	JID      string   `json:"jid,omitempty"`
	// Failures, Successes and Pending count those of the job's that are like that.
	Failures  int `json:"failures"`
	Successes int `json:"successes"`
	Pending   int `json:"pending"`
	// P is that of a one-sided Fisher's exact test, multiplied by the number of guesses.
	P float64 `json:"p"`
	// Text says it in a sentence. It quotes what minions have reported.
	Text string `json:"text"`
	// Alike has phrases, such as "have os Debian", that hold for just the same failures and successes.
	// The test cannot choose between those and the finding. MoreAlike counts the ones that it leaves out.
	Alike     []string `json:"alike,omitempty"`
	MoreAlike int      `json:"more_alike,omitempty"`
	// Exclude is a compound target that names, of the job's targets, exactly those that are like that.
	// It is empty if that would take too long a list.
	Exclude string `json:"exclude"`
}
