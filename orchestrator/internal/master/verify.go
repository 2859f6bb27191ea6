package master

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/nats-io/nats.go"

	"github.com/brine/brine/orchestrator/internal/backup"
	"github.com/brine/brine/orchestrator/internal/broker"
	"github.com/brine/brine/orchestrator/internal/datadir"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/verify"
)

// VerifyFolder checks the data folder of a master that is stopped, and says what it holds.
// It opens a copy of the store, since NATS cuts a damaged file short as it opens it.
func VerifyFolder(ctx context.Context, dataDir string) (summary string, err error) {
	_, secret, err := datadir.ReadSecret(dataDir)
	if err != nil {
		return "", err
	}
	folder, err := datadir.Open(dataDir)
	if errors.Is(err, datadir.ErrLocked) {
		return "", fmt.Errorf("a master is running in %s; stop it, or take a backup and verify that", dataDir)
	}
	if err != nil {
		return "", err
	}
	defer folder.Close()
	mayHaveCopied := folder.Member() != "" // Its peers give it their journal before it has opened that itself.
	if !folder.HasJournal() && !mayHaveCopied {
		return "", fmt.Errorf("%s has no journal yet; start the master there first", dataDir)
	}
	if !folder.HasStore() {
		return "", missingJournal(dataDir)
	}
	var scratch string
	fill := func(dir string) error {
		scratch = dir
		return copyStore(ctx, dir, folder, secret)
	}
	err = withScratchStore(ctx, secret, fill, func(store *nats.Conn) error {
		j, err := journal.Open(ctx, store, 0)
		if err != nil {
			return missingJournal(dataDir)
		}
		if folder.Member() == "" {
			err = withWaysOut(j.CheckWatermark(ctx, folder.WatermarkPath()))
		} else {
			err = checkNothingCut(scratch, folder)
		}
		if err == nil {
			summary, err = verify.Journal(ctx, j, secret.Unseal)
		}
		return err
	})
	return summary, err
}

// checkNothingCut stands in for the watermark that a cluster's member lacks.
func checkNothingCut(opened string, folder *datadir.Folder) error {
	cut, err := broker.BytesCut(opened, folder.StorePath())
	if err != nil || cut == 0 {
		return err
	}
	return fmt.Errorf("%d bytes of this master's store cannot be read, as after damage or a write that a crash tore; "+
		"check the disk, start the master, and replace it unless `brine status --all-up` passes", cut)
}

func copyStore(ctx context.Context, to string, from *datadir.Folder, secret *broker.Secret) error {
	if from.Member() == "" {
		return os.CopyFS(to, os.DirFS(from.StorePath()))
	}
	err := withOwnBroker(ctx, to, secret, func(store *nats.Conn) error {
		_, err := journal.Open(ctx, store, 1)
		return err
	})
	if err != nil {
		return err
	}
	return broker.CopyMessages(to, from.StorePath())
}

// VerifyBackup restores a backup to a scratch folder, checks that, and says what it holds.
func VerifyBackup(ctx context.Context, path string) (summary string, err error) {
	err = withBackup(path, func(file *os.File, _ []byte, secret *broker.Secret) error {
		return withScratchStore(ctx, secret, func(string) error { return nil }, func(store *nats.Conn) error {
			j, err := importBackup(ctx, store, file)
			if err == nil {
				summary, err = verify.Journal(ctx, j, secret.Unseal)
			}
			return err
		})
	})
	return summary, err
}

func importBackup(ctx context.Context, store *nats.Conn, file *os.File) (*journal.Journal, error) {
	j, err := journal.Open(ctx, store, 1)
	if err != nil {
		return nil, err
	}
	if err := j.TakeOver(ctx, func(string) (string, error) { return "verify", nil }); err != nil {
		return nil, err
	}
	return j, backup.Import(ctx, file, j)
}

// withScratchStore opens a store in a temporary folder, once fill has filled that folder.
func withScratchStore(
	ctx context.Context, secret *broker.Secret, fill func(dir string) error, use func(*nats.Conn) error,
) error {
	dir, err := os.MkdirTemp("", "brine-verify-")
	if err == nil {
		defer func() { _ = os.RemoveAll(dir) }()
		err = fill(dir)
	}
	if err != nil {
		return fmt.Errorf("the store cannot be copied (%w); if room is lacking, name another folder in TMPDIR", err)
	}
	return withOwnBroker(ctx, dir, secret, use)
}
