package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/nats-io/nats.go"

	"github.com/brine/brine/orchestrator/internal/backup"
	"github.com/brine/brine/orchestrator/internal/broker"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// Keygen writes the secret that a cluster shares to a new file: a fresh one or,
// if dataDir is named, that master's, which its minions already trust.
func Keygen(path, dataDir string) (err error) {
	var secret []byte
	if dataDir == "" {
		secret, err = broker.NewSecret()
	} else {
		secret, _, err = readSecret(filepath.Join(dataDir, secretFile))
	}
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("%w; name a new file", err)
	}
	_, err = file.Write(secret)
	return errors.Join(err, file.Sync(), file.Close())
}

// Backup writes the keys, grains and jobs of the master in dataDir, and its
// secret, to a file. The master may be running; of a cluster, a quorum must be.
func Backup(ctx context.Context, path, dataDir string) error {
	pem, secret, err := readSecret(filepath.Join(dataDir, secretFile))
	if err != nil {
		return err
	}
	store, done, err := reachStore(ctx, dataDir, secret)
	if err != nil {
		return err
	}
	defer done()
	j, err := journal.Open(ctx, store, 0)
	if err != nil {
		return fmt.Errorf("%w; `brine status` says how the masters stand", err)
	}
	if leader, err := j.Last(ctx, journal.Leader("").Subject); err != nil || string(leader) == restoringMark {
		return errors.Join(err, errors.New("the journal is not complete yet; try again once a master leads"))
	}
	return replaceFile(path, func(file io.Writer) error { return backup.Write(ctx, file, j, pem) })
}

// reachStore connects to the running masters or, for a lone one that is stopped, opens its store.
func reachStore(ctx context.Context, dataDir string, secret *broker.Secret) (store *nats.Conn, done func(), err error) {
	f, err := openFolder(dataDir)
	if err != nil && !errors.Is(err, errHeld) {
		return nil, nil, err
	}
	if err == nil && !f.use.HasJournal {
		f.close()
		return nil, nil, fmt.Errorf("%s has no journal yet; start the master there first", dataDir)
	}
	if err == nil && f.use.Member == "" {
		var b *broker.Broker
		if err = f.probe(); err == nil {
			b, err = broker.Start(ctx, broker.Config{Listen: "127.0.0.1:0", StoreDir: f.storePath(), Secret: secret})
		}
		if err != nil {
			f.close()
			return nil, nil, err
		}
		done = func() { store.Close(); b.Stop(); f.close() }
		if store, err = b.DialStore(ctx); err != nil {
			done()
		}
		return store, done, err
	}
	if err == nil {
		f.close()
	}
	if store, err = secret.DialStore(ctx, readProfile(filepath.Join(dataDir, profileFile)).Masters); err != nil {
		return nil, nil, fmt.Errorf("no master answers (%w); start the masters, and try again", err)
	}
	return store, store.Close, nil
}

// Restore checks a backup and puts it in an empty folder. The master imports it
// when it starts there, alone or as one of a new cluster, and pauses its unfinished jobs.
func Restore(path, dataDir string) error {
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("%w; name a file that `brine-master backup` wrote", err)
	}
	defer file.Close()
	contents, err := backup.Check(file)
	if err == nil {
		_, err = broker.ParseSecret(contents.Secret)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	for _, name := range []string{storeDir, useFile, secretFile} {
		if _, err := os.Stat(filepath.Join(dataDir, name)); !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s is a master's folder already; move all of it away, or name an empty one with --data-dir", dataDir)
		}
	}
	f, err := openFolder(dataDir)
	if err != nil {
		return err
	}
	defer f.close()
	if err := renameio.WriteFile(filepath.Join(dataDir, secretFile), contents.Secret, 0o600); err != nil {
		return err
	}
	return replaceFile(f.backupPath(), func(to io.Writer) error {
		_, err := io.Copy(to, io.NewSectionReader(file, 0, 1<<62))
		return err
	})
}

// replaceFile writes a private file whole, or leaves it as it was.
func replaceFile(path string, write func(io.Writer) error) error {
	file, err := renameio.NewPendingFile(path, renameio.WithPermissions(0o600), renameio.WithTempDir(filepath.Dir(path)))
	if err != nil {
		return fmt.Errorf("%w; name a file in a folder that you can write", err)
	}
	defer func() { _ = file.Cleanup() }()
	if err := write(file); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}
