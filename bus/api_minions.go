package bus

import (
	"encoding/json"

	"github.com/brine/brine/batch"
)

// A MatchRequest asks which accepted minions a target names.
type MatchRequest struct {
	Target     batch.Target `json:"tgt"`
	TargetType string       `json:"tgt_type,omitempty"`
	Delimiter  string       `json:"delimiter,omitempty"`
	Cursor     string       `json:"cursor,omitempty"`
	// Limit and Exclude narrow the target, as those of a [batch.Spec] do.
	Limit   batch.Target `json:"limit,omitempty" blank:"refuse"`
	Exclude batch.Target `json:"exclude,omitempty" blank:"refuse"`
}

// A KeyState is what the master thinks of a minion's key.
type KeyState string

// The states of a key.
const (
	KeyPending  KeyState = "pending"
	KeyAccepted KeyState = "accepted"
	KeyRejected KeyState = "rejected"
	KeyDenied   KeyState = "denied" // Another key has its id.
	KeyDeleted  KeyState = "deleted"
)

// A Key is a minion's public key.
type Key struct {
	ID          string   `json:"id"`
	State       KeyState `json:"state"`
	Fingerprint string   `json:"fingerprint"`
	Since       Time     `json:"since"`
}

// A KeysRequest chooses keys. To change any, it must have Match.
type KeysRequest struct {
	// Match is a glob of ids.
	Match       string   `json:"match,omitempty"`
	Fingerprint string   `json:"fingerprint,omitempty"`
	State       KeyState `json:"state,omitempty"`
	Cursor      string   `json:"cursor,omitempty"`
	// NotSeen chooses only the ids whose minion has not been connected for so long.
	NotSeen batch.Duration `json:"not_seen,omitempty" blank:"refuse"`
}

// A ReplaceRequest gives an id the key that has been denied it. Fingerprint is needed if there are several.
type ReplaceRequest struct {
	ID          string `json:"id"`
	Fingerprint string `json:"fingerprint,omitempty" blank:"refuse"`
}

// TokenTerms say who may join with a token, and as what.
type TokenTerms struct {
	// ID is a glob of the ids that it is good for.
	ID string `json:"id,omitempty" blank:"refuse"`
	// Pin has the grains that are pinned for each minion that joins.
	Pin map[string]any `json:"pin,omitempty"`
	// Site has it work only through that site's relays.
	Site string `json:"site,omitempty" blank:"refuse"`
	// Ephemeral has the key of such a minion deleted once the minion has been away for so long.
	Ephemeral batch.Duration `json:"ephemeral,omitempty" blank:"refuse"`
}

// A TokenRequest asks for a join token. By default it is good for one hour and one minion.
type TokenRequest struct {
	TTL   batch.Duration `json:"ttl,omitempty"`
	Uses  batch.Count    `json:"uses,omitempty"`
	Terms *TokenTerms    `json:"terms,omitempty"`
}

// A Token lets minions join without an operator accepting each.
type Token struct {
	// Token is a secret, a dot, and the fingerprint of the master's CA.
	Token   string `json:"token"`
	Expires Time   `json:"expires"`
	Uses    int    `json:"uses"`
}

// A RevokeRequest ends a token before its time.
type RevokeRequest struct {
	Token string `json:"token"`
}

// A MinionsRequest asks about accepted minions; with no target, about all.
type MinionsRequest struct {
	MatchRequest
	Grains bool `json:"grains,omitempty"`
	// NotSeen is as in a [KeysRequest].
	NotSeen batch.Duration `json:"not_seen,omitempty" blank:"refuse"`
}

// A Minion is an accepted minion.
type Minion struct {
	ID      string `json:"id"`
	Up      bool   `json:"up"`
	Release string `json:"release,omitempty"`
	// LastSeen is when it was last connected, which is now if it is up. It may be a little late, and is never early.
	LastSeen Time `json:"last_seen,omitzero"`
	// Ephemeral is that of the token with which it has joined.
	Ephemeral batch.Duration `json:"ephemeral,omitempty"`
	// Site is the one whose relays it comes through, and SiteUnreachable says that none of those is connected.
	Site            string `json:"site,omitempty"`
	SiteUnreachable bool   `json:"site_unreachable,omitempty"`
	// DeniedKeys are the fingerprints of other keys that have asked for its id, as after a new installation.
	DeniedKeys []string `json:"denied_keys,omitempty"`
	// Conflict is set while several agents are connected with its key, as clones are.
	Conflict bool `json:"conflict,omitempty"`
	// ConfigFault says why it runs on its last good config. It is empty while the minion is down.
	ConfigFault string `json:"config_fault,omitempty"`
	// Grains are those that count: its claims, less the trusted ones, and what is pinned.
	Grains json.RawMessage `json:"grains,omitempty"`
	// Pinned names the pinned ones.
	Pinned []string `json:"pinned,omitempty"`
	// Holds are those on it, and Freezes the names of those that it matches.
	Holds   []Restriction `json:"holds,omitempty"`
	Freezes []string      `json:"freezes,omitempty"`
	// Cleanups counts its pending cleanups.
	Cleanups int `json:"pending_cleanups,omitempty"`
}

// A PinsRequest changes the pinned grains of several minions: of all of them, or of none.
type PinsRequest struct {
	Minions []PinRequest `json:"minions"`
}
