package broker

import (
	"crypto/tls"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
)

// peerName is in every master's certificate. Peers of the first release check that, whatever address they dial.
const peerName = "master.brine.invalid"

// joinCluster has the server route to its peers. Only a holder of the secret
// can make a certificate, so demanding one in both directions authenticates a route.
func joinCluster(opts *server.Options, cfg Config) (err error) {
	opts.Cluster.Host, opts.Cluster.Port, err = listenOn(cfg.ClusterListen)
	if err != nil {
		return err
	}
	routes := opts.TLSConfig.Clone()
	routes.ServerName = peerName
	routes.InsecureSkipVerify = true // Go would look only at the first of a peer's two certificates.
	routes.ClientAuth = tls.RequireAnyClientCert
	routes.VerifyConnection = cfg.Secret.verifyPeer
	routes.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		return routes.GetCertificate(nil)
	}

	opts.Cluster.Name = "brine"
	opts.Cluster.TLSConfig = routes
	opts.Cluster.TLSTimeout = 10 // Seconds.
	// Until its routes are dropped, a frozen master's minions look connected.
	opts.Cluster.PingInterval = 2 * time.Second
	opts.Cluster.MaxPingsOut = 2
	opts.Cluster.WriteDeadline = server.DEFAULT_FLUSH_DEADLINE
	opts.ClientAdvertise = cfg.Advertise
	for _, peer := range cfg.Peers {
		opts.Routes = append(opts.Routes, &url.URL{Scheme: "nats", Host: peer})
	}
	return nil
}

// verifyPeer takes a master that shares a CA with this one. So masters go through a rotation one at a time.
func (s *Secret) verifyPeer(state tls.ConnectionState) error {
	theirs, err := bus.SignersOf(state)
	if err != nil {
		return err
	}
	own := s.CAs().Fingerprints()
	if !slices.ContainsFunc(theirs.Fingerprints(), func(ca string) bool { return slices.Contains(own, ca) }) {
		const text = "a peer has the CA %s, and this master has %s; give all masters the present cluster key"
		return fmt.Errorf(text, theirs.Fingerprints()[0], own[0])
	}
	return nil
}

// Leads reports whether NATS has this master lead a stream. A lone master always does.
func (b *Broker) Leads(stream string) bool {
	return !b.clustered || b.server.JetStreamIsStreamLeader(storeAccount, stream)
}

// Resign hands the lead of a stream to a peer, if this master has it and there is one.
func (b *Broker) Resign(stream string) {
	_ = b.server.JetStreamStepdownStream(storeAccount, stream)
}

// Masters returns how many masters this one has routes to, itself included. It
// is read from the same table as [Broker.Connected], so it falls no later than
// a lost master's minions vanish.
func (b *Broker) Masters() int {
	return b.fleet.Interest(bus.APISubject(access.Admin.Name, bus.VerbStanding))
}

// Storing reports whether JetStream still works. After one failed write a replica stays dead until it is opened again.
func (b *Broker) Storing() bool { return b.server.JetStreamEnabled() && !b.log.writeFailed.Load() }

// NameTaken reports whether a peer has turned out to have this master's name.
func (b *Broker) NameTaken() bool { return b.log.nameTaken.Load() }
