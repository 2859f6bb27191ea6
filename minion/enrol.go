package minion

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/brine/brine/bus"
)

const spreadTime = 20 * time.Second

var errEnrolmentEnded = errors.New("the connection has ended before the key was accepted")

// dial connects as a minion, first enrolling if the master does not accept its key.
func (a *agent) dial(ctx context.Context, opts ...nats.Option) (nc *nats.Conn, err error) {
	id := a.identity
	enrolled := id.unaccepted
	if enrolled {
		err = a.enrol(ctx)
		id.admitted = time.Now()
	}
	if err == nil {
		nc, err = id.endpoint(a.role()).Dial(ctx, opts...)
		// A master that does not lead hears of a new key a little later.
		id.unaccepted = errors.Is(err, nats.ErrAuthorization) && time.Since(id.admitted) > spreadTime
		if err == nil {
			id.admitted = time.Time{}
		}
	}
	if errors.Is(err, syscall.ECONNREFUSED) {
		err = fmt.Errorf("%w; the port is closed, so check that a master or a relay listens there", err)
	}
	// Such a refusal needs no complaint: the next try enrols, and says how that goes.
	willEnrol := id.unaccepted && errors.Is(err, nats.ErrAuthorization) && !enrolled
	if willEnrol {
		return nc, err
	}
	// A master ends a connection for enrolling after a while, and the last complaint still stands.
	if errors.Is(err, errEnrolmentEnded) && a.complaint != "" {
		return nc, err
	}
	if err != nil && ctx.Err() == nil {
		a.complain("cannot connect to a master, and will keep trying: " + err.Error())
	} else {
		a.complaint = ""
	}
	return nc, err
}

// complain logs why the minion is not connected, but not again while the reason stays the same.
func (a *agent) complain(reason string) {
	if reason != a.complaint {
		a.log.Warn().Msg(reason)
	}
	a.complaint = reason
}

// enrol asks for the key to be accepted, and waits until it is.
func (a *agent) enrol(ctx context.Context) error {
	nc, err := a.identity.endpoint(bus.RoleEnrol).Dial(ctx, nats.NoReconnect())
	if err != nil {
		return err
	}
	defer nc.Close()
	ask, answer := bus.EnrolSubjects(a.identity.public)
	if bus.IsTunnel(bus.AddressOf(nc)) {
		ask = bus.TokenEnrolSubject(a.identity.public)
	}
	answers, err := nc.SubscribeSync(answer)
	if err != nil {
		return err
	}
	secret, _, _ := strings.Cut(a.cfg.Token, ".")
	enrolment := bus.Enrolment{Versioned: bus.Current(), ID: a.cfg.ID, Token: secret, Agent: a.ledger.Agent()}
	request, err := bus.Encode(enrolment)
	if err != nil {
		return err
	}
	waits := doubling(time.Second, 5*time.Second, 0)
	for {
		if err := nc.Publish(ask, request); err != nil {
			return err
		}
		accepted, err := a.awaitAdmission(ctx, answers, waits.NextBackOff())
		if accepted || err != nil {
			return err
		}
	}
}

// awaitAdmission listens for a while. The master also answers unasked, when an operator accepts the key.
func (a *agent) awaitAdmission(ctx context.Context, answers *nats.Subscription, wait time.Duration) (bool, error) {
	round, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for {
		msg, err := answers.NextMsgWithContext(round)
		if round.Err() != nil {
			return false, ctx.Err()
		}
		if err != nil {
			return false, fmt.Errorf("%w: %w", errEnrolmentEnded, err)
		}
		var admission bus.Admission
		if err := bus.Decode(msg.Data, &admission); err != nil {
			return false, err
		}
		if admission.State == bus.KeyAccepted {
			return true, nil
		}
		if admission.ID != "" && !a.idIsSet {
			a.end(renamedError{admission.ID})
			return false, ctx.Err()
		}
		a.complain("key " + string(admission.State) + ": " + admission.Reason)
	}
}
