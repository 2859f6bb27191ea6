package broker

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
)

const (
	adminBlock = "BRINE ADMIN KEY"
	caLife     = 100 * 365 * 24 * time.Hour // Minions pin it, so it cannot be replaced quietly.
	certLife   = 90 * 24 * time.Hour
	clockSkew  = 7 * 24 * time.Hour
)

// A Secret is what makes a master the one that its minions know: its CA, and the admin's first key.
type Secret struct {
	ca        tls.Certificate
	adminSeed []byte
	adminKey  string
	// master is how masters connect to their own servers. It is derived from the CA's key.
	master    nkeys.KeyPair
	masterKey string
}

// NewSecret returns a fresh secret in PEM.
func NewSecret() ([]byte, error) {
	key, cert, err := sign(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "Brine CA"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		MaxPathLenZero:        true,
		KeyUsage:              x509.KeyUsageCertSign,
	}, caLife, nil)
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	admin, err := nkeys.CreateUser()
	if err != nil {
		return nil, err
	}
	seed, err := admin.Seed()
	secret := slices.Concat(encodePEM("CERTIFICATE", cert), encodePEM("PRIVATE KEY", der), encodePEM(adminBlock, seed))
	return secret, err
}

func encodePEM(kind string, data []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data})
}

// sign makes a key and its certificate, signed by the CA or, with none, by itself.
func sign(template *x509.Certificate, life time.Duration, ca *tls.Certificate) (*ecdsa.PrivateKey, []byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template.NotBefore = time.Now().Add(-clockSkew)
	template.NotAfter = time.Now().Add(life)
	if ca == nil {
		ca = &tls.Certificate{Leaf: template, PrivateKey: key}
	} else if template.NotBefore.Before(ca.Leaf.NotBefore) { // The clock has gone back since.
		template.NotBefore = ca.Leaf.NotBefore
		template.NotAfter = ca.Leaf.NotBefore.Add(clockSkew + life)
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, ca.Leaf, &key.PublicKey, ca.PrivateKey)
	return key, cert, err
}

// ParseSecret reads what [NewSecret] returned.
func ParseSecret(data []byte) (*Secret, error) {
	ca, err := tls.X509KeyPair(data, data)
	if err != nil {
		return nil, fmt.Errorf("it holds no CA: %w", err)
	}
	s := &Secret{ca: ca}
	for block, rest := pem.Decode(data); block != nil && err == nil; block, rest = pem.Decode(rest) {
		switch block.Type {
		case adminBlock:
			err = s.setAdminKey(block.Bytes)
		case "PRIVATE KEY":
			err = s.deriveMasterKey(block.Bytes)
		}
	}
	if err != nil || s.adminKey == "" || s.masterKey == "" {
		return nil, errors.New("it is not a whole secret of Brine's")
	}
	return s, nil
}

func (s *Secret) setAdminKey(seed []byte) error {
	admin, err := nkeys.FromSeed(seed)
	if err != nil {
		return err
	}
	s.adminSeed = seed
	s.adminKey, err = admin.PublicKey()
	return err
}

func (s *Secret) deriveMasterKey(caKey []byte) error {
	seed := sha256.Sum256(append([]byte("brine master key\x00"), caKey...))
	master, err := nkeys.FromRawSeed(nkeys.PrefixByteUser, seed[:])
	if err != nil {
		return err
	}
	s.master = master
	s.masterKey, err = master.PublicKey()
	return err
}

// DialStore connects to the JetStream of a running master.
func (s *Secret) DialStore(ctx context.Context, addresses []string) (*nats.Conn, error) {
	return s.dial(ctx, addresses, storeAccount)
}

// DialFleet connects to a running master as the masters' own user.
func (s *Secret) DialFleet(ctx context.Context, addresses []string) (*nats.Conn, error) {
	return s.dial(ctx, addresses, fleetAccount)
}

func (s *Secret) dial(ctx context.Context, addresses []string, account string) (*nats.Conn, error) {
	endpoint := bus.Endpoint{
		Masters: &bus.Masters{Configured: addresses},
		Trust:   bus.Pin(s.Fingerprint()),
		Key:     s.master,
		Role:    account,
	}
	return endpoint.Dial(ctx, nats.NoReconnect(), nats.CustomInboxPrefix(bus.InboxPrefix(bus.FleetOwner)))
}

// Fingerprint is what minions pin.
func (s *Secret) Fingerprint() string { return bus.Fingerprint(s.ca.Leaf.RawSubjectPublicKeyInfo) }

// firstAdmin is the user admin until its key is rotated.
func (s *Secret) firstAdmin() bus.User {
	admin := access.Admin.User
	admin.Key = s.adminKey
	return admin
}

// Profile returns the admin's profile, with its first key.
func (s *Secret) Profile(masters []string) bus.Profile {
	return bus.Profile{
		Masters: masters,
		CA:      string(encodePEM("CERTIFICATE", s.ca.Certificate[0])),
		User:    access.Admin.Name,
		Key:     string(s.adminSeed),
	}
}

// Certificates returns a source of the master's own certificate, which exists
// only in memory and is renewed half way through its life. Brine ignores the
// names in it; they are for browsers and other NATS clients.
func (s *Secret) Certificates(names []string) func() (*tls.Certificate, error) {
	var mu sync.Mutex
	var current *tls.Certificate
	var renew time.Time
	return func() (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Now().Before(renew) {
			return current, nil
		}
		template := &x509.Certificate{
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
		key, cert, err := sign(template, certLife, &s.ca)
		if err != nil {
			return nil, err
		}
		current = &tls.Certificate{Certificate: [][]byte{cert, s.ca.Certificate[0]}, PrivateKey: key}
		renew = time.Now().Add(certLife / 2).Round(0) // By the wall clock, as its dates are.
		return current, nil
	}
}
