package bus

import "github.com/brine/brine/batch"

// A Role is what kind of user someone is.
type Role string

// The roles.
const (
	RoleAdmin      Role = "admin"      // May do anything.
	RoleRestricted Role = "restricted" // May run what its rules allow, and sees and steers only its own.
	RoleReadOnly   Role = "read-only"  // Sees everything, and changes nothing.
)

// A User is someone who may use the API.
type User struct {
	Name string `json:"name"`
	Role Role   `json:"role"`
	// Allow has a restricted user's rules, each like "web*:service.*,test.ping".
	Allow []string `json:"allow,omitempty"`
	// AllowRunbooks has globs of the runbooks that a restricted user may run as they are written.
	AllowRunbooks []string `json:"allow_runbooks,omitempty"`
	Bounds
	// Key is the public half of its nkey. The admin's is empty until it is rotated.
	Key     string `json:"key"`
	Expires Time   `json:"expires,omitzero"`
	Added   Time   `json:"added,omitzero"`
	AddedBy string `json:"added_by,omitempty"`
	// Disabled shuts it out.
	Disabled bool `json:"disabled,omitempty"`
	// Person is set if it comes by single sign-on. Nobody has the secret half of its Key then.
	Person *Person `json:"person,omitempty"`
	// Tokens, without their secrets, are only in a list of users.
	Tokens []APIToken `json:"tokens,omitempty"`
}

// A UserRequest adds a user. It is safe to repeat with the same key.
type UserRequest struct {
	Name string `json:"name"`
	// Role is restricted by default.
	Role          Role         `json:"role,omitempty"`
	Allow         []string     `json:"allow,omitempty"`
	Key           string       `json:"key"`
	AllowRunbooks []string     `json:"allow_runbooks,omitempty"`
	Expires       batch.Moment `json:"expires,omitempty"`
	Bounds
}

// An EditRequest changes a user in place. Each field that is set replaces the user's, and the others stay.
type EditRequest struct {
	Name          string       `json:"name"`
	Allow         []string     `json:"allow,omitempty" blank:"refuse"`
	AllowRunbooks []string     `json:"allow_runbooks,omitempty" blank:"refuse"`
	Expires       batch.Moment `json:"expires,omitempty" blank:"refuse"`
	Bounds
	// Clear names the fields that the user is to lose, by their keys.
	Clear []string `json:"clear,omitempty"`
}

// A RotateRequest gives a user another key. It is safe to repeat with the same key.
type RotateRequest struct {
	Name string `json:"name"`
	Key  string `json:"key"`
}

// Bounds limit how a restricted user's own jobs may run. A zero field is no bound.
type Bounds struct {
	// MinPriority is the most urgent priority that it may give.
	MinPriority *int `json:"min_priority,omitempty"`
	// MaxWindow is the widest window. A percent is of the job's targets.
	MaxWindow batch.Size `json:"max_window,omitempty" blank:"refuse"`
	// AllowLocks has globs of the locks that it may take.
	AllowLocks []string `json:"allow_locks,omitempty" blank:"refuse"`
}

// An APITokenRequest asks for a user's password for HTTP.
type APITokenRequest struct {
	Name string `json:"name"`
	// Expires is by default when the user does.
	Expires batch.Moment `json:"expires,omitempty"`
}

// An APIToken logs a user in over HTTP.
type APIToken struct {
	// ID names it, and gives nothing away.
	ID string `json:"id"`
	// Token is the secret. The master shows it once, and stores its hash.
	Token   string `json:"token,omitempty"`
	Expires Time   `json:"expires,omitzero"`
}

// An APITokenRevocation ends one of a user's tokens, with the sessions that the token has opened.
// With no ID it ends all the user's tokens and sessions.
type APITokenRevocation struct {
	Name string `json:"name"`
	ID   string `json:"id,omitempty"`
}

// A PinRequest sets grains of a minion on the master, where they override its claims.
type PinRequest struct {
	ID    string         `json:"id"`
	Pin   map[string]any `json:"pin,omitempty"`
	Unpin []string       `json:"unpin,omitempty"`
}

// A PinReply has all of a minion's pinned grains.
type PinReply struct {
	Pinned map[string]any `json:"pinned"`
}

// An AuditEntry says that somebody did something, or was refused.
type AuditEntry struct {
	Time Time `json:"time"`
	// User is [FleetOwner] for what a minion or the master has done.
	User string `json:"user"`
	// Action is the API's verb, or for a key "keys.pend", "keys.accept" and so on.
	Action string `json:"action"`
	// JID is the job, and Name the minion, user, workflow or node request, that it concerns.
	JID    string `json:"jid,omitempty"`
	Name   string `json:"name,omitempty"`
	Detail string `json:"detail,omitempty"`
	// Refused is the code with which it was refused, if it was.
	Refused Code `json:"refused,omitempty"`
	// Count, if set, is how many refusals the entry stands for.
	Count int `json:"count,omitempty"`
	// Miss is there if a schedule has missed some times.
	Miss *DueTime `json:"miss,omitempty"`
}

// An AuditRequest asks for entries, the oldest first. A page may be empty and not the last.
type AuditRequest struct {
	// User, Action and Name are globs.
	User      string         `json:"user,omitempty"`
	Action    string         `json:"action,omitempty"`
	Name      string         `json:"name,omitempty"`
	JID       string         `json:"jid,omitempty"`
	Refused   bool           `json:"refused,omitempty"`
	NewerThan batch.Duration `json:"newer_than,omitempty"`
	Cursor    string         `json:"cursor,omitempty"`
}
