package relay

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/google/renameio/v2"
	"github.com/nats-io/nkeys"
	"github.com/rs/zerolog"

	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/broker"
	"github.com/brine/brine/orchestrator/internal/uplink"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// siteFile is a profile, whose user is the site, with the site's own CA.
type siteFile struct {
	bus.Profile
	SiteCA string `json:"site_ca"`
}

// NewSite makes a site's key and its CA. It returns the text of the site's file, which has their secret halves and
// the masters of a profile, and the request that adds the site.
func NewSite(name, ids string, masters bus.Profile) (file []byte, request bus.SiteRequest, err error) {
	key, err := nkeys.CreateUser()
	if err != nil {
		return nil, request, err
	}
	pem, err := broker.NewSecret()
	if err != nil {
		return nil, request, err
	}
	secret, err := broker.ParseSecret(pem)
	if err != nil {
		return nil, request, err
	}
	request = bus.SiteRequest{Name: name, ID: ids, CA: secret.Fingerprint()}
	request.Key, _ = key.PublicKey() // Neither fails for a key that was just made.
	seed, _ := key.Seed()
	profile := bus.Profile{Masters: masters.Masters, CA: masters.CA, User: name, Key: string(seed)}
	text := bytes.NewBuffer(profile.YAML("For brine-relay. Whoever holds this file is root on the site's minions."))
	text.WriteString("site_ca: |\n")
	for line := range strings.Lines(string(pem)) {
		text.WriteString("  " + line)
	}
	return text.Bytes(), request, nil
}

// A site is what a relay knows of its site and its masters.
type site struct {
	name     string
	secret   *broker.Secret
	endpoint bus.Endpoint

	mu     sync.Mutex
	stored learntCA
}

// learntCA is what the relay trusts in place of the masters' CA in its site's file, which it may not be able to write.
type learntCA struct {
	InPlaceOf    string   `json:"in_place_of"`
	PEM          string   `json:"pem"`
	Fingerprints []string `json:"fingerprints"`
}

const learntFile = "masters.json"

func loadSite(cfg Config) (*site, error) {
	if cfg.Site == "" {
		return nil, errors.New("no site is named; give --site, with the file from `brine sites add`")
	}
	data, err := os.ReadFile(cfg.Site)
	if err != nil {
		return nil, fmt.Errorf("site: %w; name the file from `brine sites add`", err)
	}
	var file siteFile
	if err := document.Decode(cfg.Site, data, &file); err != nil {
		return nil, err
	}
	s := &site{name: file.User}
	s.secret, err = broker.ParseSecret([]byte(file.SiteCA))
	if err != nil {
		return nil, fmt.Errorf("%s: site_ca: %w; name the file from `brine sites add`, and no profile", cfg.Site, err)
	}
	if len(cfg.Masters) > 0 {
		file.Masters = cfg.Masters
	}
	if cfg.Proxy != "" {
		file.Proxy = cfg.Proxy
	}
	path := filepath.Join(cfg.DataDir, learntFile)
	if err := s.readLearnt(path, file.CA); err != nil {
		return nil, fmt.Errorf("%s: %w; remove it", path, err)
	}
	file.CA = s.stored.PEM
	s.endpoint, err = file.Endpoint()
	if err != nil {
		return nil, err
	}
	s.endpoint.Role = uplink.Role
	learn := s.endpoint.Learn
	s.endpoint.Learn = func(offered bus.CAs) bool {
		isNews := learn(offered)
		s.store(path, offered, cfg.Log)
		return isNews
	}
	return s, nil
}

func (s *site) readLearnt(path, ownCA string) error {
	data, err := os.ReadFile(path)
	if err == nil {
		err = bus.Decode(data, &s.stored)
	}
	if s.stored.InPlaceOf != ownCA {
		s.stored = learntCA{InPlaceOf: ownCA, PEM: ownCA}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// store follows a replacing of the masters' CA. If that fails, the hello says so, and the relay counts as behind.
func (s *site) store(path string, offered bus.CAs, log zerolog.Logger) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stored.Fingerprints != nil && !offered.Supersede(s.stored.Fingerprints) {
		return
	}
	learnt := learntCA{InPlaceOf: s.stored.InPlaceOf, PEM: offered.PEM(), Fingerprints: offered.Fingerprints()}
	if err := renameio.WriteFile(path, wire.Encode(learnt), 0o600); err != nil {
		log.Error().Err(err).Msg("cannot note the masters' CA")
		return
	}
	s.stored = learnt
}

// storedCAs returns the latest CA that the relay would trust after a restart, and any other.
func (s *site) storedCAs() (newest, old string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	both := append(slices.Clone(s.stored.Fingerprints), "", "")
	if both[1] == "" {
		return both[0], ""
	}
	return both[1], both[0]
}
