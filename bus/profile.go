package bus

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nkeys"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
)

// A Profile is all that a user needs to reach the masters. It holds a secret.
type Profile struct {
	Masters []string `json:"masters"`
	// Proxy is the URL of the HTTP proxy through which they are reached, if any.
	Proxy string `json:"proxy,omitempty"`
	// CA is the certificate of the masters' CA, in PEM. While that is being replaced, the new one follows it.
	CA   string `json:"ca"`
	User string `json:"user"`
	// Key is the seed of the user's nkey.
	Key string `json:"key"`
	// OwnEvents says that the user may hear only the events of its own jobs.
	OwnEvents bool `json:"own_events,omitempty"`
	// LoginURL is where `brine login` has got the profile, if it has.
	LoginURL string `json:"login_url,omitempty"`
	// ReconnectTries is how often a client tries again after losing the master; 5 by default.
	ReconnectTries batch.Count `json:"subscriber_reconnect_tries,omitempty"`
	// ReconnectInterval is the wait before the first of them, which then doubles; 1 s by default.
	ReconnectInterval batch.Duration `json:"subscriber_reconnect_interval,omitempty"`
}

// YAML returns the text of the profile's file. Each line of comment, if there is any, leads it after a "# ".
// The user's name and key are written without quotes, so they must be ones that [Profile.Endpoint] accepts.
func (p Profile) YAML(comment string) []byte {
	var text bytes.Buffer
	writeLines := func(prefix, lines string) {
		for line := range strings.Lines(lines) {
			text.WriteString(prefix + strings.TrimSuffix(line, "\n") + "\n")
		}
	}
	writeLines("# ", comment)
	text.WriteString("masters:\n")
	for _, address := range p.Masters {
		fmt.Fprintf(&text, "  - %q\n", address)
	}
	if p.Proxy != "" {
		fmt.Fprintf(&text, "proxy: %q\n", p.Proxy)
	}
	user := p.User
	if user == "null" { // The one valid name that would not read back as text.
		user = `"null"`
	}
	fmt.Fprintf(&text, "user: %s\nkey: %s\nca: |\n", user, p.Key)
	writeLines("  ", p.CA)
	if p.OwnEvents {
		text.WriteString("own_events: true\n")
	}
	if p.LoginURL != "" {
		fmt.Fprintf(&text, "login_url: %q\n", p.LoginURL)
	}
	if p.ReconnectTries != 0 {
		fmt.Fprintf(&text, "subscriber_reconnect_tries: %d\n", p.ReconnectTries)
	}
	if p.ReconnectInterval != 0 {
		fmt.Fprintf(&text, "subscriber_reconnect_interval: %s\n", p.ReconnectInterval)
	}
	return text.Bytes()
}

// Endpoint checks the profile, and returns how to dial with it.
func (p Profile) Endpoint() (Endpoint, error) {
	masters, err := DialAddresses(p.Masters)
	e := Endpoint{Masters: &Masters{Configured: masters}}
	if err != nil {
		return e, fmt.Errorf("masters: %w", err)
	}
	if len(masters) == 0 {
		return e, errors.New("masters: none is listed; add HOST:PORT")
	}
	e.Proxy, err = ParseProxy(p.Proxy)
	if err != nil {
		return e, fmt.Errorf("proxy: %w", err)
	}
	if err := target.CheckID(p.User); err != nil {
		return e, fmt.Errorf("user: %w", err)
	}
	cas, err := parseCAs(p.CA)
	if err != nil {
		return e, fmt.Errorf("ca: %w; copy the profile from the master again", err)
	}
	trusted := &pins{fingerprints: cas.Fingerprints()}
	e.Trust = trusted.trust
	e.Learn = trusted.learn
	e.Key, err = nkeys.FromSeed([]byte(p.Key))
	if err != nil {
		return e, errors.New("key: not the seed of an nkey; copy the profile from the master again")
	}
	return e, nil
}
