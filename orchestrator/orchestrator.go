// Package orchestrator is the master: an embedded NATS server, a journal in
// its JetStream, and one loop that decides for every batch.
//
// The loop stores what it has decided before it dispatches, acknowledges or
// emits anything. So a master can be killed at any moment, and the next one
// to lead, itself or a peer, carries on from the journal.
package orchestrator

import (
	"context"
	"os"

	"github.com/brine/brine/orchestrator/internal/datadir"
	"github.com/brine/brine/orchestrator/internal/master"
)

// ErrConfig marks an error in a [Config].
var ErrConfig = master.ErrConfig

// Run is the master, until the context ends. It needs no set-up: what its data folder lacks, it makes.
func Run(ctx context.Context, cfg Config) error {
	opts, err := cfg.options()
	if err != nil {
		return err
	}
	return master.Run(ctx, opts)
}

// CheckConfig returns an [ErrConfig] if [Run] would refuse the config, a file that it names, or its use of the
// data folder. It changes nothing, takes no lock and opens no port, so the master may be running.
func CheckConfig(cfg Config) error {
	opts, err := cfg.options()
	if err != nil {
		return err
	}
	return master.Check(opts)
}

// HasKey reports whether a data folder has a master's secret, which a start would otherwise make or copy.
func HasKey(dataDir string) bool { return datadir.HasSecret(dataDir) }

// Keygen writes the secret that a cluster shares to a new file: a fresh one or,
// if dataDir is named, that master's, which its minions already trust.
func Keygen(path, dataDir string) error { return datadir.WriteClusterKey(path, dataDir) }

// Backup writes the keys, grains and jobs of the master in dataDir, and its
// secret, to a file. The master may be running; of a cluster, a quorum must be.
func Backup(ctx context.Context, path, dataDir string) error {
	return master.Backup(ctx, path, dataDir)
}

// Regain gives the user admin a new key, enables that user, and writes its profile to a new file.
// It needs the secret in a master's data folder, and a leader.
func Regain(ctx context.Context, path, dataDir string) error {
	return master.Regain(ctx, path, dataDir)
}

// Restore checks a backup and puts it in an empty folder. The master imports it
// when it starts there, alone or as one of a new cluster, and pauses its unfinished jobs.
func Restore(path, dataDir string) error { return master.Restore(path, dataDir) }

// Verify reads all of a backup or, if path is a folder, all that a stopped master has stored there. It changes
// neither, and needs as much room in the temporary folder. It says what it has found, or fails with the faults.
func Verify(ctx context.Context, path string) (summary string, err error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return master.VerifyFolder(ctx, path)
	}
	return master.VerifyBackup(ctx, path)
}
