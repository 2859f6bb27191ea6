package broker

import (
	"context"
	"crypto/aes"
	"crypto/sha256"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
)

// The blocks of a secret in PEM, beside the CA's certificate.
const (
	keyBlock     = "PRIVATE KEY"
	adminBlock   = "BRINE ADMIN KEY"
	nextBlock    = "BRINE NEXT CA"    // What [newCA] has returned.
	retiredBlock = "BRINE RETIRED CA" // Its sealing key, and its fingerprint as a header.
)

// A Secret is what makes a master the one that its minions know: its CA, and the admin's first key.
// It never changes.
type Secret struct {
	authority
	// next is set while the CA is being replaced.
	next *authority
	// retired are the earlier CAs, the oldest first.
	retired   []retiredCA
	adminSeed []byte
	adminKey  string
}

// An authority is a CA with its key.
type authority struct {
	pem []byte
	ca  tls.Certificate
	// master is how masters connect to their own servers. It is derived from the CA's key.
	master    nkeys.KeyPair
	masterKey string
}

// NewSecret returns a fresh secret in PEM.
func NewSecret() ([]byte, error) {
	ca, err := newCA()
	if err != nil {
		return nil, err
	}
	admin, err := nkeys.CreateUser()
	if err != nil {
		return nil, err
	}
	seed, err := admin.Seed()
	return append(ca, encodePEM(adminBlock, seed)...), err
}

func encodePEM(kind string, data []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data})
}

// PEM returns what [ParseSecret] reads.
func (s *Secret) PEM() []byte {
	data := slices.Concat(s.pem, encodePEM(adminBlock, s.adminSeed))
	if s.next != nil {
		data = append(data, encodePEM(nextBlock, s.next.pem)...)
	}
	for _, r := range s.retired {
		headers := map[string]string{"Fingerprint": r.fingerprint}
		block := pem.Block{Type: retiredBlock, Headers: headers, Bytes: r.sealingKey}
		data = append(data, pem.EncodeToMemory(&block)...)
	}
	return data
}

// ParseSecret reads what [NewSecret] or [Secret.PEM] returned.
func ParseSecret(data []byte) (*Secret, error) {
	current, err := parseAuthority(data)
	if err != nil {
		return nil, fmt.Errorf("it holds no CA: %w", err)
	}
	s := &Secret{authority: *current}
	for block, rest := pem.Decode(data); block != nil && err == nil; block, rest = pem.Decode(rest) {
		switch block.Type {
		case adminBlock:
			err = s.setAdminKey(block.Bytes)
		case nextBlock:
			s.next, err = parseAuthority(block.Bytes)
		case retiredBlock:
			s.retired = append(s.retired, retiredCA{block.Headers["Fingerprint"], block.Bytes})
			_, err = aes.NewCipher(block.Bytes)
		}
	}
	if err != nil || s.adminKey == "" {
		return nil, errors.New("it is not a whole secret of Brine's")
	}
	return s, nil
}

func parseAuthority(data []byte) (*authority, error) {
	ca, err := tls.X509KeyPair(data, data)
	if err != nil {
		return nil, err
	}
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == keyBlock {
			a := &authority{ca: ca, pem: append(encodePEM("CERTIFICATE", ca.Leaf.Raw), pem.EncodeToMemory(block)...)}
			return a, a.deriveMasterKey(block.Bytes)
		}
	}
	return nil, errors.New("its key is not one that Brine has made")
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

func (a *authority) deriveMasterKey(caKey []byte) error {
	seed := sha256.Sum256(append([]byte("brine master key\x00"), caKey...))
	master, err := nkeys.FromRawSeed(nkeys.PrefixByteUser, seed[:])
	if err != nil {
		return err
	}
	a.master = master
	a.masterKey, err = master.PublicKey()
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
func (a *authority) Fingerprint() string { return bus.Fingerprint(a.ca.Leaf.RawSubjectPublicKeyInfo) }

// CAs returns the CA, and any next one.
func (s *Secret) CAs() bus.CAs {
	if s.next == nil {
		return bus.CAs{s.ca.Leaf}
	}
	return bus.CAs{s.ca.Leaf, s.next.ca.Leaf}
}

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
		CA:      s.CAs().PEM(),
		User:    access.Admin.Name,
		Key:     string(s.adminSeed),
	}
}
