package bus

// The HTTP routes of single sign-on. Only a master talks to the provider, so no client sees one of its tokens.
const (
	RouteSignOnStart    = "/signon/start"    // POST SignOnRequest: SignOnStart
	RouteSignOnCallback = "/signon/callback" // GET: where the provider sends a browser back
	RouteSignOnFinish   = "/signon/finish"   // POST SignOnFinish: SignOnResult
	RouteSignOnEnd      = "/signon/end"      // POST SignedKey: empty
)

// A Person is what the masters know of a user who comes by single sign-on.
type Person struct {
	// Issuer and Subject are who it is. Its name and its groups may change at the provider.
	Issuer  string `json:"issuer"`
	Subject string `json:"subject"`
	// Groups are those that gave it rights at its latest login.
	Groups []string `json:"groups"`
	// Until is when that login ends.
	Until Time `json:"until"`
}

// A SignOnRequest starts a login. By default that is the dashboard's.
type SignOnRequest struct {
	// Port has the browser sent back to that port of 127.0.0.1.
	Port uint16 `json:"port,omitempty"`
	// Device asks for a code to be entered in a browser elsewhere.
	Device bool `json:"device,omitempty"`
}

// A SignOnStart says where a person is to log in.
type SignOnStart struct {
	URL string `json:"url"`
	// Verifier is the secret of a login in a browser. The masters keep nothing of it.
	Verifier string `json:"verifier,omitempty"`
	// State is what that browser will come back with.
	State string `json:"state,omitempty"`
	// UserCode is to be entered at the URL, and DeviceCode is the secret of that login.
	UserCode   string `json:"user_code,omitempty"`
	DeviceCode string `json:"device_code,omitempty"`
	// Interval is the seconds between tries to finish with the DeviceCode.
	Interval int64 `json:"interval,omitempty"`
}

// A SignOnProof is a device code, or a verifier and the query with which its browser has come back.
type SignOnProof struct {
	Verifier   string `json:"verifier,omitempty"`
	Query      string `json:"query,omitempty"`
	DeviceCode string `json:"device_code,omitempty"`
}

// A SignOnFinish asks that a key may act as the person, for some hours.
type SignOnFinish struct {
	SignOnProof
	SignedKey
}

// A SignOnResult is a login, or says to wait for one.
type SignOnResult struct {
	// Wait is "authorization_pending" or "slow_down", as in RFC 8628. Nothing else is set then.
	Wait string `json:"wait,omitempty"`
	// Profile lacks its key.
	Profile Profile `json:"profile,omitzero"`
	Role    Role    `json:"role,omitempty"`
	Expires Time    `json:"expires,omitzero"`
}

// A SignedKey shows that its sender has a key.
type SignedKey struct {
	// Key is the public half of a user's nkey.
	Key string `json:"key"`
	// Signature is that key's, of the text of the route, in base64.
	Signature string `json:"signature"`
}
