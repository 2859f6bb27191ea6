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

// dial connects as a minion, first enrolling if the master does not accept its key.
func (a *agent) dial(ctx context.Context, opts ...nats.Option) (nc *nats.Conn, err error) {
	id := a.identity
	enrolled := id.unaccepted
	if enrolled {
		err = a.enrol(ctx)
		id.admitted = time.Now()
	}
	if err == nil {
		nc, err = id.endpoint(bus.RoleMinion+" "+a.cfg.ID).Dial(ctx, opts...)
		// A master that does not lead hears of a new key a little later.
		if id.unaccepted = errors.Is(err, nats.ErrAuthorization) && time.Since(id.admitted) > spreadTime; err == nil {
			id.admitted = time.Time{}
		}
	}
	if errors.Is(err, syscall.ECONNREFUSED) {
		err = fmt.Errorf("%w; the port is closed, so check that brine-master runs and listens there", err)
	}
	switch {
	case id.unaccepted && errors.Is(err, nats.ErrAuthorization) && !enrolled: // The next try enrols, and says how that goes.
	case err != nil && ctx.Err() == nil:
		a.complain("cannot connect to a master, and will keep trying: " + err.Error())
	default:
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
	answers, err := nc.SubscribeSync(answer)
	if err != nil {
		return err
	}
	secret, _, _ := strings.Cut(a.cfg.Token, ".")
	request, err := bus.Encode(bus.Enrolment{Versioned: bus.Current(), ID: a.cfg.ID, Token: secret, Agent: a.ledger.Agent()})
	waits := doubling(time.Second, 5*time.Second, 0)
	for err == nil {
		if err = nc.Publish(ask, request); err != nil {
			break
		}
		var accepted bool
		if accepted, err = a.awaitAdmission(ctx, answers, waits.NextBackOff()); accepted {
			break
		}
	}
	return err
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
		var admission bus.Admission
		if err == nil {
			err = bus.Decode(msg.Data, &admission)
		}
		if err != nil || admission.State == bus.KeyAccepted {
			return err == nil, err
		}
		if admission.ID != "" && !a.idIsSet {
			a.end(renamedError{admission.ID})
			return false, ctx.Err()
		}
		a.complain("key " + string(admission.State) + ": " + admission.Reason)
	}
}
