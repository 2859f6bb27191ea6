package minion

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/gofrs/flock"
	"github.com/nats-io/nats.go"

	"github.com/brine/brine/bus"
)

// eventTime outlasts a failover.
const eventTime = 30 * time.Second

// SendEvent sends an event of this minion's own, and returns once a master has stored it.
// It connects with the minion's key, whether or not the agent runs. The config need not name the masters.
func SendEvent(ctx context.Context, cfg Config, event bus.MinionEvent) error {
	event.ID = rand.Text()
	if err := event.Validate(); err != nil {
		return fmt.Errorf("%w: %w", ErrConfig, err)
	}
	id, endpoint, err := enrolledAs(cfg)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, eventTime)
	defer cancel()
	// A master remembers only a minion's last event, so as to know a repeat.
	lock := flock.New(filepath.Join(cfg.DataDir, keyFile), flock.SetFlag(os.O_RDONLY))
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return fmt.Errorf("the event was not sent, as others of this minion are still waiting (%w); try again", err)
	}
	defer func() { _ = lock.Unlock() }()

	var answer bus.MinionEvent
	var failure error
	err = backoff.Retry(func() error {
		answer, failure = offerEvent(ctx, id, endpoint, event)
		return failure
	}, backoff.WithContext(backoff.NewConstantBackOff(time.Second), ctx))
	switch {
	case err != nil:
		return fmt.Errorf("no master has said that it has stored the event (%w); "+
			"check `brine status`, and that the masters are not of the first release", cmp.Or(failure, err))
	case answer.Refusal != "":
		return errors.New(answer.Refusal)
	default:
		return nil
	}
}

// enrolledAs returns the id of the minion that has a data folder, and how it reaches its masters.
func enrolledAs(cfg Config) (id string, endpoint bus.Endpoint, err error) {
	kept, err := readKeptID(cfg.DataDir)
	if err != nil || kept.ID == "" || !HasKey(cfg.DataDir) {
		return "", endpoint, fmt.Errorf("%w: no minion has enrolled from %s, or this user cannot read that folder; "+
			"run this as root, or name the folder with --data-dir", ErrConfig, cfg.DataDir)
	}
	if len(cfg.Masters) == 0 { // The agent may have been given them by a flag.
		var last lastGood
		_ = readJSON(filepath.Join(cfg.DataDir, lastGoodFile), &last) // Without it, the error below says enough.
		cfg.Masters = last.Config.Masters
		cfg.Proxy = cmp.Or(cfg.Proxy, last.Config.Proxy)
	}
	cfg.Masters, err = bus.DialAddresses(cfg.Masters)
	if err != nil {
		return "", endpoint, fmt.Errorf("%w: master: %w", ErrConfig, err)
	}
	identity, err := loadIdentity(cfg, cfg.Log)
	if err != nil {
		return "", endpoint, err
	}
	if len(cfg.Masters)+len(identity.masters.Addresses) == 0 {
		return "", endpoint, fmt.Errorf("%w: no master is named; give one with --master HOST:PORT", ErrConfig)
	}
	return kept.ID, identity.endpoint(bus.RoleMinion + " " + kept.ID), nil
}

// offerEvent sends an event once, and waits a little for the answer.
func offerEvent(ctx context.Context, id string, to bus.Endpoint, event bus.MinionEvent) (bus.MinionEvent, error) {
	nc, err := to.Dial(ctx, nats.NoReconnect())
	if err != nil {
		return bus.MinionEvent{}, err
	}
	defer nc.Close()
	answers, err := nc.SubscribeSync(bus.OrderSubject(id, event.ID))
	if err != nil {
		return bus.MinionEvent{}, err
	}
	report, err := bus.Encode(bus.Report{Versioned: bus.Current(), Agent: event.ID, Event: &event})
	if err == nil {
		err = nc.Publish(bus.ReportSubject(id, bus.KindMinionEvent), report)
	}
	if err != nil {
		return bus.MinionEvent{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, repeatTime)
	defer cancel()
	msg, err := answers.NextMsgWithContext(ctx)
	if err != nil {
		return bus.MinionEvent{}, err
	}
	answer := bus.Order{Event: new(bus.MinionEvent)}
	err = bus.Decode(msg.Data, &answer)
	return *answer.Event, err
}
