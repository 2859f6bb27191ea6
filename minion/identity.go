package minion

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nkeys"
	"github.com/rs/zerolog"

	"github.com/brine/brine/bus"
)

// identity is the minion's key, and what it knows of its masters.
type identity struct {
	key    nkeys.KeyPair
	public string
	// unaccepted is set when connecting as a minion would be a wasted handshake.
	unaccepted bool
	admitted   time.Time // When a master last accepted the key. It is zero once the minion has connected.
	addresses  *bus.Masters
	path       string

	mu      sync.Mutex
	masters knownMasters
	saved   knownMasters
}

type knownMasters struct {
	Fingerprint string `json:"fingerprint"`
	// Addresses are those that a master has given for its cluster.
	Addresses []string `json:"addresses,omitempty"`
}

const keyFile = "minion.key"

// HasKey reports whether a data folder has a minion's key. Without one a start makes a new key, which must enrol.
func HasKey(dataDir string) bool {
	_, err := os.Stat(filepath.Join(dataDir, keyFile))
	return err == nil
}

func loadIdentity(cfg Config, log zerolog.Logger) (*identity, error) {
	id := &identity{path: filepath.Join(cfg.DataDir, mastersFile)}
	if err := id.loadKey(filepath.Join(cfg.DataDir, keyFile)); err != nil {
		return nil, err
	}
	err := readJSON(id.path, &id.saved)
	if err == nil && !isFingerprint(id.saved.Fingerprint) { // The minion would pin whichever master it meets.
		err = fmt.Errorf("%s is damaged", id.path)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; remove it, and give --master-fingerprint", err)
	}
	id.masters = id.saved
	if cmp.Or(cfg.MasterFingerprint, id.saved.Fingerprint) != id.saved.Fingerprint {
		id.masters = knownMasters{Fingerprint: cfg.MasterFingerprint}
	}
	rand.Shuffle(len(cfg.Masters), func(i, j int) { // To spread the fleet over the masters.
		cfg.Masters[i], cfg.Masters[j] = cfg.Masters[j], cfg.Masters[i]
	})
	id.addresses = &bus.Masters{
		Configured: cfg.Masters,
		Learnt:     slices.Clone(id.masters.Addresses),
		OnLearn: func(addresses []string) {
			if err := id.learn(addresses); err != nil {
				log.Error().Err(err).Msg("cannot note the masters' addresses")
			}
		},
	}
	return id, nil
}

func (id *identity) loadKey(path string) error {
	seed, err := os.ReadFile(path)
	id.unaccepted = errors.Is(err, fs.ErrNotExist)
	if id.unaccepted {
		id.key, err = nkeys.CreateUser()
		if err == nil {
			seed, err = id.key.Seed()
		}
		if err == nil {
			err = writeDurably(path, seed)
		}
	}
	if err == nil {
		id.key, err = nkeys.ParseDecoratedUserNKey(seed)
	}
	if err == nil {
		id.public, err = id.key.PublicKey()
	}
	if err != nil {
		return fmt.Errorf("the key %s: %w; restore it, or remove it and enrol again", path, err)
	}
	return nil
}

func (id *identity) fingerprint() string { return bus.Fingerprint([]byte(id.public)) }

func (id *identity) endpoint(role string) bus.Endpoint {
	// Masters are slowest when a whole fleet connects, and then a hasty second handshake only adds to it.
	return bus.Endpoint{Masters: id.addresses, Trust: id.trust, Key: id.key, Role: role, Stagger: 8 * time.Second}
}

// trust accepts only the pinned CA. If none is pinned yet, it pins the CA with this fingerprint.
func (id *identity) trust(fingerprint string) error {
	id.mu.Lock()
	defer id.mu.Unlock()
	if err := bus.Pin(cmp.Or(id.masters.Fingerprint, fingerprint))(fingerprint); err != nil {
		return fmt.Errorf("%w; if the master was replaced, "+
			"restart this minion with its --master-fingerprint, and without the old token", err)
	}
	id.masters.Fingerprint = fingerprint
	return id.save()
}

func (id *identity) learn(addresses []string) error {
	id.mu.Lock()
	defer id.mu.Unlock()
	id.masters.Addresses = addresses
	return id.save()
}

func (id *identity) save() error {
	if id.masters.Fingerprint == id.saved.Fingerprint && slices.Equal(id.masters.Addresses, id.saved.Addresses) {
		return nil
	}
	err := writeJSON(id.path, id.masters)
	if err == nil {
		id.saved = id.masters
	}
	return err
}
