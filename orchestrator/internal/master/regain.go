package master

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"
	"github.com/nats-io/nkeys"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/datadir"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// askTime bounds one request to the leader.
const askTime = 5 * time.Second

// Regain gives the user admin a new key and enables it, as the masters' own user. It writes the profile first.
func Regain(ctx context.Context, path, dataDir string) error {
	_, secret, err := datadir.ReadSecret(dataDir)
	if err != nil {
		return err
	}
	profile := secret.Profile(datadir.ReadProfile(dataDir).Masters)
	if len(profile.Masters) == 0 {
		return fmt.Errorf("%s has no addresses of masters yet; start the master there, and try again", dataDir)
	}
	key, err := nkeys.CreateUser()
	if err != nil {
		return err
	}
	public, _ := key.PublicKey() // Neither fails for a key that was just made.
	seed, _ := key.Seed()
	profile.Key = string(seed)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("%w; name a new file in a folder that you can write", err)
	}
	_, err = file.Write(profile.YAML("Whoever holds this file can run anything on every minion."))
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}

	try := func() error {
		nc, err := secret.DialFleet(ctx, profile.Masters)
		if err != nil {
			return fmt.Errorf("no master answers (%w); start the masters", err)
		}
		defer nc.Close()
		// The old key must be gone before the user is enabled.
		rotation := bus.RotateRequest{Name: access.Admin.Name, Key: public}
		if err := ask(ctx, nc, bus.VerbUserRotate, rotation); err != nil {
			return err
		}
		return ask(ctx, nc, bus.VerbUserEnable, bus.NameRequest{Name: access.Admin.Name})
	}
	retries := backoff.WithMaxRetries(backoff.NewConstantBackOff(time.Second), 10)
	if err := backoff.Retry(try, backoff.WithContext(retries, ctx)); err != nil {
		return errors.Join(fmt.Errorf("%w; then run this again", err), os.Remove(path))
	}
	return nil
}

func ask(ctx context.Context, nc *nats.Conn, verb string, request any) error {
	ctx, cancel := context.WithTimeout(ctx, askTime)
	defer cancel()
	reply, err := nc.RequestWithContext(ctx, bus.APISubject(bus.FleetOwner, verb), wire.Encode(request))
	if err != nil {
		return fmt.Errorf("no leader answers (%w); see the masters' logs", err)
	}
	if reply.Header.Get(micro.ErrorHeader) == "" {
		return nil
	}
	refusal := new(bus.Error)
	_ = bus.Decode(reply.Data, refusal) // The leader has written it.
	return backoff.Permanent(refusal)
}
