package bus

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"sync"
)

// ErrWrongMaster means that a server's certificate is not from the expected CA.
var ErrWrongMaster = errors.New("wrong master fingerprint")

// CAs are the masters' CA and, while that is being replaced, the next one.
//
// A master's key is then signed by both. It shows the certificate from the old CA first and that CA last,
// as the first release expects, and the new pair between them. So a handshake teaches a client the new CA.
type CAs []*x509.Certificate

// Fingerprints returns what pins each.
func (c CAs) Fingerprints() (fingerprints []string) {
	for _, ca := range c {
		fingerprints = append(fingerprints, Fingerprint(ca.RawSubjectPublicKeyInfo))
	}
	return fingerprints
}

// PEM returns them as a [Profile] has them.
func (c CAs) PEM() string {
	var text []byte
	for _, ca := range c {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.Raw})...)
	}
	return string(text)
}

// Supersede reports whether a client that trusts the CAs with some fingerprints is to trust these in their place.
// A master that is behind the others never takes a client back.
func (c CAs) Supersede(trusted []string) bool {
	offered := c.Fingerprints()
	if !slices.Contains(trusted, offered[0]) || slices.Equal(offered, trusted) {
		return false
	}
	return len(offered) > 1 || offered[0] != trusted[0]
}

func parseCAs(text string) (cas CAs, err error) {
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		ca, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			break
		}
		cas = append(cas, ca)
	}
	if len(cas) == 0 {
		return nil, errors.New("not a certificate in PEM")
	}
	return cas, nil
}

// SignersOf returns the CAs that have signed a master's key.
//
// Dates are not checked: a machine with a wrong clock is one that most needs managing,
// and a master's certificate is no easier to steal than the CA's key beside it.
func SignersOf(state tls.ConnectionState) (CAs, error) {
	chain := state.PeerCertificates
	leaf := chain[0]
	ca := chain[len(chain)-1]
	if err := leaf.CheckSignatureFrom(ca); err != nil {
		return nil, fmt.Errorf("%w: the server's certificate is not a Brine master's: %w", ErrWrongMaster, err)
	}
	const chainWithNext = 4
	if len(chain) == chainWithNext {
		twin, next := chain[1], chain[2]
		sameKey := bytes.Equal(twin.RawSubjectPublicKeyInfo, leaf.RawSubjectPublicKeyInfo)
		if sameKey && twin.CheckSignatureFrom(next) == nil {
			return CAs{ca, next}, nil
		}
	}
	return CAs{ca}, nil
}

// verify takes a server if either of its CAs is trusted.
func (e Endpoint) verify(state tls.ConnectionState) error {
	cas, err := SignersOf(state)
	if err != nil {
		return err
	}
	fingerprints := cas.Fingerprints()
	err = e.Trust(fingerprints[0])
	if err != nil && len(fingerprints) > 1 && e.Trust(fingerprints[1]) == nil {
		return nil
	}
	return err
}

// Pin returns an [Endpoint.Trust] that takes one CA.
func Pin(want string) func(string) error {
	return func(got string) error {
		if got != want {
			return fmt.Errorf("%w: it is %s, not %s", ErrWrongMaster, got, want)
		}
		return nil
	}
}

// pins are the CAs that the user of a profile trusts now.
type pins struct {
	mu           sync.Mutex
	fingerprints []string
}

func (p *pins) trust(fingerprint string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if slices.Contains(p.fingerprints, fingerprint) {
		return nil
	}
	return Pin(p.fingerprints[0])(fingerprint)
}

func (p *pins) learn(offered CAs) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	isNews := offered.Supersede(p.fingerprints)
	if isNews {
		p.fingerprints = offered.Fingerprints()
	}
	return isNews
}
