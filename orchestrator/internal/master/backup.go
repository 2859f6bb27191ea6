package master

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go"

	"github.com/brine/brine/orchestrator/internal/backup"
	"github.com/brine/brine/orchestrator/internal/broker"
	"github.com/brine/brine/orchestrator/internal/datadir"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/leader"
)

// Backup writes the journal of the master in a data folder, and its secret, to a file.
func Backup(ctx context.Context, path, dataDir string) error {
	try := func() error {
		pem, secret, err := datadir.ReadSecret(dataDir)
		if err != nil {
			return backoff.Permanent(err)
		}
		err = withStore(ctx, dataDir, secret, func(store *nats.Conn) error {
			return writeBackup(ctx, store, path, dataDir, pem)
		})
		if err != nil && !journal.IsUnavailable(err) {
			return backoff.Permanent(err)
		}
		return err
	}
	// A request that is sent during an election is never answered, and a split vote makes that two elections.
	retries := backoff.WithMaxRetries(backoff.NewConstantBackOff(3*time.Second), 3)
	return backoff.Retry(try, backoff.WithContext(retries, ctx))
}

func writeBackup(ctx context.Context, store *nats.Conn, path, dataDir string, pem []byte) error {
	j, err := journal.Open(ctx, store, 0)
	if err != nil {
		return fmt.Errorf("%w; `brine status` says how the masters stand", err)
	}
	if err := leader.CheckComplete(ctx, j); err != nil {
		return err
	}
	if err := checkNoLoss(ctx, j, dataDir); err != nil {
		return err
	}
	return datadir.ReplaceFile(path, func(file io.Writer) error {
		if err := backup.Write(ctx, file, j, pem); err != nil {
			return err
		}
		now, _, err := datadir.ReadSecret(dataDir)
		if err == nil && !bytes.Equal(now, pem) { // The backup's secret might not open all of it.
			return fmt.Errorf("%w: the masters' secret changed meanwhile; try again", journal.ErrUnavailable)
		}
		return err
	})
}

// checkNoLoss keeps a journal that has lost writes from taking the place of a good backup.
func checkNoLoss(ctx context.Context, j *journal.Journal, dataDir string) error {
	folder, err := datadir.Inspect(dataDir)
	if err != nil || folder.Member() != "" { // A member has its peers in place of a watermark.
		return err
	}
	// A master that runs may purge between the reading of its watermark and that of its journal.
	check := func() error { return j.CheckWatermark(ctx, folder.WatermarkPath()) }
	return withWaysOut(backoff.Retry(check, backoff.WithMaxRetries(backoff.NewConstantBackOff(0), 2)))
}

// withStore connects to the running masters or, for a lone master that is stopped, opens its store.
func withStore(ctx context.Context, dataDir string, secret *broker.Secret, use func(*nats.Conn) error) error {
	folder, err := datadir.Inspect(dataDir)
	if err != nil {
		return err
	}
	if folder.Member() != "" { // Its peers may have a journal before it has opened that.
		return withRunningStore(ctx, dataDir, secret, use)
	}
	if !folder.HasJournal() {
		return fmt.Errorf("%s has no journal yet; start the master there first", dataDir)
	}
	folder, err = datadir.Open(dataDir)
	if errors.Is(err, datadir.ErrLocked) {
		return withRunningStore(ctx, dataDir, secret, use)
	}
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := folder.Probe(); err != nil {
		return err
	}
	return withOwnBroker(ctx, folder.StorePath(), secret, use)
}

func withRunningStore(ctx context.Context, dataDir string, secret *broker.Secret, use func(*nats.Conn) error) error {
	store, err := secret.DialStore(ctx, datadir.ReadProfile(dataDir).Masters)
	if err != nil {
		return fmt.Errorf("no master answers (%w); start the masters, and try again", err)
	}
	defer store.Close()
	return use(store)
}

// withOwnBroker opens a store that no master has open.
func withOwnBroker(ctx context.Context, storeDir string, secret *broker.Secret, use func(*nats.Conn) error) error {
	config := broker.Config{Listen: "127.0.0.1:0", StoreDir: storeDir, Secret: secret, Refused: func(string, string) {}}
	b, err := broker.Start(ctx, config)
	if err != nil {
		return err
	}
	defer b.Stop()
	store, err := b.DialStore(ctx)
	if err != nil {
		return err
	}
	defer store.Close()
	return use(store)
}

// Restore checks a backup, and puts it in an empty data folder.
func Restore(path, dataDir string) error {
	return withBackup(path, func(file *os.File, pem []byte, _ *broker.Secret) error {
		return datadir.Stage(dataDir, pem, file)
	})
}

// withBackup opens a backup that is whole.
func withBackup(path string, use func(file *os.File, pem []byte, secret *broker.Secret) error) error {
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("%w; name a file that `brine-master backup` wrote", err)
	}
	defer file.Close()
	contents, err := backup.Check(file)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	secret, err := broker.ParseSecret(contents.Secret)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	return use(file, contents.Secret, secret)
}
