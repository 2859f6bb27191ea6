package broker

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/tls"
	"crypto/x509"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/rotation"
)

func sure[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// following goes by way of the file, as a master that restarts does.
func following(s *Secret, order rotation.Order) *Secret {
	return sure(ParseSecret(sure(s.Following(order)).PEM()))
}

func finished(order rotation.Order) rotation.Order {
	order.Sealed = nil
	return order
}

func TestSecretFollowsOrdersAndOpensAllThatWasSealed(t *testing.T) {
	first := sure(ParseSecret(sure(NewSecret())))
	order := sure(first.NewRotation())
	both := following(first, order)
	second := following(both, finished(order))
	nextOrder := sure(second.NewRotation())
	for name, c := range map[string]struct {
		got  *Secret
		want []string
	}{
		"the start":            {both, []string{order.Old, order.New}},
		"the finish":           {second, []string{order.New}},
		"a stale start":        {following(second, order), []string{order.New}},
		"a missed start":       {following(first, finished(order)), []string{order.Old}},
		"a missed finish":      {following(both, nextOrder), []string{order.New, nextOrder.New}},
		"other masters' order": {following(first, nextOrder), []string{order.Old}},
	} {
		if got := c.got.CAs().Fingerprints(); !slices.Equal(got, c.want) || c.got.FleetID() != order.Old {
			t.Errorf("after %s it has %v, want %v", name, got, c.want)
		}
	}
	if second.masterKey == first.masterKey || bytes.Contains(second.PEM(), first.pem[len(first.pem)-100:]) {
		t.Error("the new secret has the old key")
	}

	old := first.Seal(map[string]string{"DB": "hunter2"})
	resealed := second.Reseal(old)
	for _, s := range []*Secret{both, second} {
		if sure(s.Unseal(old))["DB"] != "hunter2" || sure(s.Unseal(resealed))["DB"] != "hunter2" {
			t.Error("a secret has changed")
		}
		if s.Reseal(resealed) != nil {
			t.Error("it is sealed again and again")
		}
	}
	if _, err := first.Unseal(resealed); err == nil {
		t.Error("the old secret opens what was sealed again")
	}
}

// A master's certificates are public. Whoever replays them with a CA of their own must teach a client nothing.
func TestReplayedCertificateTeachesNoCA(t *testing.T) {
	genuine := sure(ParseSecret(sure(NewSecret())))
	forger := sure(ParseSecret(sure(NewSecret())))
	shown := sure(genuine.certify(nil))
	twin := sure(sign(*forger.ca.Leaf, shown.PrivateKey.(*ecdsa.PrivateKey), certLife, &forger.ca))
	chain := [][]byte{shown.Certificate[0], twin, forger.ca.Leaf.Raw, genuine.ca.Leaf.Raw}

	for hasKey, key := range map[bool]any{true: shown.PrivateKey, false: forger.ca.PrivateKey} {
		config := &tls.Config{Certificates: []tls.Certificate{{Certificate: chain, PrivateKey: key}}}
		s := sure(server.NewServer(&server.Options{
			Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, TLSConfig: config, AlwaysEnableNonce: true,
		}))
		s.Start()
		t.Cleanup(s.Shutdown)
		s.ReadyForConnections(time.Minute)
		endpoint := sure(genuine.Profile([]string{s.Addr().(*net.TCPAddr).String()}).Endpoint())
		nc, err := endpoint.Dial(t.Context())
		nc.Close()
		if learnt := endpoint.Trust(forger.Fingerprint()) == nil; learnt != hasKey || (err == nil) != hasKey {
			t.Errorf("from a server that has the key (%t) it learns: %t, and dials with %v", hasKey, learnt, err)
		}
	}
}

func TestPeersNeedACAInCommon(t *testing.T) {
	old := sure(ParseSecret(sure(NewSecret())))
	order := sure(old.NewRotation())
	both := following(old, order)
	stages := []*Secret{old, both, following(both, finished(order))}
	for i, s := range stages {
		for j, peer := range stages {
			var state tls.ConnectionState
			for _, der := range sure(peer.certify(nil)).Certificate {
				state.PeerCertificates = append(state.PeerCertificates, sure(x509.ParseCertificate(der)))
			}
			if admitted := s.verifyPeer(state) == nil; admitted != (max(i-j, j-i) < 2) {
				t.Errorf("a master at stage %d admits one at stage %d: %t", i, j, admitted)
			}
			// The second CA counts only if it has signed the same key.
			state.PeerCertificates[0], _ = x509.ParseCertificate(sure(peer.certify(nil)).Certificate[0])
			if cas := sure(bus.SignersOf(state)); len(cas) != 1 {
				t.Errorf("a borrowed certificate gives %d CAs", len(cas))
			}
		}
	}
}
