package bus

// A RotationState says how far the replacing of the CA has come.
type RotationState string

// The states.
const (
	RotationNone     RotationState = "none"
	RotationStarted  RotationState = "started"  // Both CAs are trusted.
	RotationFinished RotationState = "finished" // Only the new one is, but by the masters that are behind.
)

// A Rotation is the latest replacing of the CA.
type Rotation struct {
	State RotationState `json:"state"`
	// Old and New are fingerprints. With no rotation, New is the CA that there is.
	Old        string `json:"old,omitempty"`
	New        string `json:"new"`
	Started    Time   `json:"started,omitzero"`
	StartedBy  string `json:"started_by,omitempty"`
	Finished   Time   `json:"finished,omitzero"`
	FinishedBy string `json:"finished_by,omitempty"`
	// Behind are those that are not known to have the new CA, or that have yet to drop the old one.
	Behind []Laggard `json:"behind"`
	// Next is the cursor for the rest of those.
	Next    string   `json:"next,omitempty"`
	Notices []string `json:"notices,omitempty"`
}

// A Laggard is behind in a [Rotation].
type Laggard struct {
	// Kind is "master", "minion", "relay" or "user".
	Kind string `json:"kind"`
	// Name is empty for a master that the leader has not heard of. A relay's is SITE/NAME, or only its site's.
	Name  string   `json:"name"`
	Cause LagCause `json:"cause"`
}

// A LagCause says why a [Laggard] is one.
type LagCause string

// The causes.
const (
	LagPending LagCause = "pending" // It is up, and should catch up by itself.
	LagDown    LagCause = "down"
	LagTooOld  LagCause = "too_old" // Its release cannot learn a CA.
	// LagTrustsOld is for a minion that has the new CA, and has not connected since the finish.
	LagTrustsOld LagCause = "trusts_old"
	LagUnused    LagCause = "unused" // No profile of the user's has been used and brought up to date.
)

// A FinishRequest ends the trust in the old CA.
type FinishRequest struct {
	// Force locks out whoever is behind.
	Force bool `json:"force,omitempty"`
}

// A LearntRequest says that the caller's profile has a CA.
type LearntRequest struct {
	Fingerprint string `json:"fingerprint"`
}
