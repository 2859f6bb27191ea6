package access

import (
	"time"

	"github.com/brine/brine/bus"
)

// LoginSubject is where a master asks the leader who is behind an HTTP request. No user may publish to it.
const LoginSubject = "brine.login"

// A LoginOp is what a [LoginRequest] asks for. Each is safe to repeat, though a refusal then counts twice.
type LoginOp string

// The ops.
const (
	Verify  LoginOp = "verify"  // Check Name and Token, and store nothing.
	Open    LoginOp = "open"    // Open Session by Name and Token, or by Link.
	Resume  LoginOp = "resume"  // Check Session.
	Close   LoginOp = "close"   // End Session.
	Refused LoginOp = "refused" // Audit that a broker has refused a key, which came as Name, or a sign-on for a Cause.
	SignOn  LoginOp = "signon"  // Open Session for Identity, or let Key act as that.
	SignOff LoginOp = "signoff" // End the login of Key.
)

// A LoginRequest holds secrets.
type LoginRequest struct {
	Op      LoginOp `json:"op"`
	Name    string  `json:"name,omitempty"`
	Token   string  `json:"token,omitempty"`
	Link    string  `json:"link,omitempty"`
	Session string  `json:"session,omitempty"`
	// Identity has been verified by the master that asks.
	Identity Identity `json:"identity,omitzero"`
	Key      string   `json:"key,omitempty"`
	// SpareKey is the key of a person who is new. Its secret half has been thrown away.
	SpareKey string `json:"spare_key,omitempty"`
	Cause    string `json:"cause,omitempty"`
	// AnyName lets the Token say whose it is.
	AnyName bool `json:"any_name,omitempty"`
	// Dashboard says that the Session is the dashboard's. Such a session can start only runbooks and retries,
	// and salt-api refuses it.
	Dashboard bool `json:"dashboard,omitempty"`
	// Life shortens a session.
	Life time.Duration `json:"life,omitempty"`
	// From is the client's address, for the audit trail.
	From string `json:"from,omitempty"`
	// Count, if set, is how many refusals this one stands for.
	Count int `json:"count,omitempty"`
	// Admitted is the answer by which a request began. With it, a Session that has merely expired holds while its
	// token does.
	Admitted Login `json:"admitted,omitzero"`
}

// A Login is a user who has proved itself.
type Login struct {
	// User is zero if the request proves nobody.
	User    bus.User  `json:"user"`
	Expires time.Time `json:"expires,omitzero"`
	// TokenID is that of the token that has opened a resumed session.
	TokenID string `json:"token_id,omitempty"`
	// Refusal says why a sign-on has failed.
	Refusal *bus.Error `json:"refusal,omitempty"`
}
