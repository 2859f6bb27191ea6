package bus

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"testing"
)

func TestShowingTheCAsCertificateIsNotEnough(t *testing.T) {
	type certificate = x509.Certificate
	issue := func(template, parent *certificate, signer ed25519.PrivateKey) (*certificate, ed25519.PrivateKey) {
		public, private, _ := ed25519.GenerateKey(nil)
		if parent == nil {
			parent = template
			signer = private
		}
		der, err := x509.CreateCertificate(rand.Reader, template, parent, public, signer)
		if err != nil {
			t.Fatal(err)
		}
		cert, _ := x509.ParseCertificate(der)
		return cert, private
	}
	authority := &x509.Certificate{IsCA: true, BasicConstraintsValid: true}
	ca, key := issue(authority, nil, nil)
	other, otherKey := issue(authority, nil, nil)
	genuine, _ := issue(new(x509.Certificate), ca, key) // Its dates are long past, which must not matter.
	forged, _ := issue(new(x509.Certificate), other, otherKey)

	e := Endpoint{Trust: Pin(Fingerprint(ca.RawSubjectPublicKeyInfo))}
	if err := e.verify(tls.ConnectionState{PeerCertificates: []*x509.Certificate{genuine, ca}}); err != nil {
		t.Error(err)
	}
	for i, chain := range [][]*x509.Certificate{{forged, ca}, {forged, other}, {forged, other, ca}, {forged}} {
		if err := e.verify(tls.ConnectionState{PeerCertificates: chain}); !errors.Is(err, ErrWrongMaster) {
			t.Errorf("chain %d: %v", i, err)
		}
	}
}
