package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/brine/brine/orchestrator/internal/broker"
)

// HasSecret reports whether a data folder has a secret.
func HasSecret(path string) bool { return (&Folder{path: path}).has(secretFile) }

// ReadSecret returns the secret in a data folder, as it is stored and parsed.
func ReadSecret(path string) (pem []byte, secret *broker.Secret, err error) {
	return readSecretFile(filepath.Join(path, secretFile))
}

func readSecretFile(path string) (pem []byte, secret *broker.Secret, err error) {
	pem, err = os.ReadFile(path)
	if err != nil {
		const remedy = "name a master's folder with --data-dir, or its cluster's key with --cluster-key"
		return nil, nil, fmt.Errorf("%w; %s", err, remedy)
	}
	secret, err = broker.ParseSecret(pem)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w; copy it again, or restore a backup", path, err)
	}
	return pem, secret, nil
}

// Secret returns the folder's secret. A folder that has none gets that in the file clusterKey, or else a new one.
// A cluster key that has taken the place of the folder's secret does so here too.
func (f *Folder) Secret(clusterKey string) (*broker.Secret, error) {
	if _, err := os.Stat(f.file(secretFile)); errors.Is(err, fs.ErrNotExist) {
		if err := f.addSecret(clusterKey); err != nil {
			return nil, err
		}
	}
	if err := f.CheckClusterKey(clusterKey); err != nil {
		return nil, err
	}
	_, own, err := ReadSecret(f.path)
	if err != nil || clusterKey == "" {
		return own, err
	}
	_, shared, err := readSecretFile(clusterKey)
	if err != nil || !shared.HasRetired(own.Fingerprint()) {
		return own, err
	}
	return shared, f.SaveSecret(shared)
}

// SaveSecret replaces the folder's secret.
func (f *Folder) SaveSecret(secret *broker.Secret) error { return f.replace(secretFile, secret.PEM()) }

func (f *Folder) addSecret(clusterKey string) (err error) {
	var pem []byte
	switch {
	case clusterKey != "":
		pem, _, err = readSecretFile(clusterKey)
	case f.usage.HasJournal:
		const text = "%s is missing, and minions trust no other; put it back, or restore a backup"
		err = fmt.Errorf(text, f.file(secretFile))
	default:
		pem, err = broker.NewSecret()
	}
	if err != nil {
		return err
	}
	return f.replace(secretFile, pem)
}

// CheckClusterKey refuses a cluster's key that cannot be read, or that is of other masters than the folder's secret.
func (f *Folder) CheckClusterKey(clusterKey string) error {
	if clusterKey == "" {
		return nil
	}
	_, shared, err := readSecretFile(clusterKey)
	if err != nil {
		return err
	}
	_, own, err := ReadSecret(f.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err == nil && shared.Fingerprint() != own.Fingerprint() &&
		!shared.HasRetired(own.Fingerprint()) && !own.HasRetired(shared.Fingerprint()):
		const text = "%s is not the secret in %s; " +
			"make the cluster's key from that with `brine-master keygen FILE --data-dir %[2]s`"
		return fmt.Errorf(text, clusterKey, f.path)
	default:
		return err
	}
}

// WriteClusterKey writes a secret to a new file: that of a data folder or, if none is named, a fresh one.
func WriteClusterKey(path, dataDir string) (err error) {
	var pem []byte
	if dataDir == "" {
		pem, err = broker.NewSecret()
	} else {
		pem, _, err = ReadSecret(dataDir)
	}
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("%w; name a new file", err)
	}
	_, err = file.Write(pem)
	return errors.Join(err, file.Sync(), file.Close())
}
