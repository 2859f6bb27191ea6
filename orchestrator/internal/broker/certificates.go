package broker

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/brine/brine/batch/target"
)

const (
	caLife    = 100 * 365 * 24 * time.Hour // Minions pin it, so it is replaced only when an operator says so.
	certLife  = 90 * 24 * time.Hour
	clockSkew = 7 * 24 * time.Hour
)

// newCA returns a CA and its key in PEM.
func newCA() ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := x509.Certificate{
		Subject:               pkix.Name{CommonName: "Brine CA"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		MaxPathLenZero:        true,
		KeyUsage:              x509.KeyUsageCertSign,
	}
	cert, err := sign(template, key, caLife, nil)
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return slices.Concat(encodePEM("CERTIFICATE", cert), encodePEM(keyBlock, der)), err
}

// sign returns a key's certificate, signed by the CA or, with none, by the key itself.
func sign(template x509.Certificate, key *ecdsa.PrivateKey, life time.Duration, ca *tls.Certificate) ([]byte, error) {
	template.NotBefore = time.Now().Add(-clockSkew)
	template.NotAfter = time.Now().Add(life)
	if ca == nil {
		ca = &tls.Certificate{Leaf: &template, PrivateKey: key}
	} else if template.NotBefore.Before(ca.Leaf.NotBefore) { // The clock has gone back since.
		template.NotBefore = ca.Leaf.NotBefore
		template.NotAfter = ca.Leaf.NotBefore.Add(clockSkew + life)
	}
	return x509.CreateCertificate(rand.Reader, &template, ca.Leaf, &key.PublicKey, ca.PrivateKey)
}

// Certificates returns a source of the master's own certificate, which exists only in memory. It is renewed half
// way through its life, and whenever the secret is another. Brine ignores the names in it; they are for browsers
// and other NATS clients.
func Certificates(secret func() *Secret, names []string) func() (*tls.Certificate, error) {
	var mu sync.Mutex
	var current *tls.Certificate
	var signer *Secret
	var renew time.Time
	return func() (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		if s := secret(); s != signer || !time.Now().Before(renew) {
			fresh, err := s.certify(names)
			if err != nil {
				return nil, err
			}
			current = fresh
			signer = s
			renew = time.Now().Add(certLife / 2).Round(0) // By the wall clock, as its dates are.
		}
		return current, nil
	}
}

// certify makes a key, and the chain that [bus.CAs] describes.
func (s *Secret) certify(names []string) (*tls.Certificate, error) {
	template := x509.Certificate{
		Subject:     pkix.Name{CommonName: "Brine master"},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else if target.CheckID(name) == nil {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	leaf, err := sign(template, key, certLife, &s.ca)
	if err != nil {
		return nil, err
	}
	chain := [][]byte{leaf}
	if s.next != nil {
		twin, err := sign(template, key, certLife, &s.next.ca)
		if err != nil {
			return nil, err
		}
		chain = append(chain, twin, s.next.ca.Leaf.Raw)
	}
	return &tls.Certificate{Certificate: append(chain, s.ca.Leaf.Raw), PrivateKey: key}, nil
}
