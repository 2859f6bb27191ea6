package bus

import (
	"crypto/x509"
	"strings"
	"testing"
)

func TestClientsFollowARotationAndNeverGoBack(t *testing.T) {
	named := func(names string) (cas CAs) {
		for name := range strings.FieldsSeq(names) {
			cas = append(cas, &x509.Certificate{RawSubjectPublicKeyInfo: []byte(name)})
		}
		return cas
	}
	for _, c := range []struct {
		trusted, offered string
		want             bool
	}{
		{"old", "old", false},
		{"old", "old new", true},
		{"old new", "old new", false},
		{"old new", "old", false}, // That master has not heard of the start.
		{"old new", "new", true},
		{"new", "old new", false}, // That master has not heard of the finish.
		{"old new", "new newer", true},
		{"old forged", "old new", true},
		{"old", "new", false},
	} {
		if got := named(c.offered).Supersede(named(c.trusted).Fingerprints()); got != c.want {
			t.Errorf("trusting %q and offered %q: %t", c.trusted, c.offered, got)
		}
	}
}
