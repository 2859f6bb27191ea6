package orchestrator

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/brine/brine/orchestrator/internal/web"
)

// CheckConfig returns an [ErrConfig] if [Run] would refuse the config, a file that it names, or its use of the
// data folder. It changes nothing, takes no lock and opens no port, so the master may be running.
func CheckConfig(cfg Config) error {
	if err := cfg.settle(); err != nil {
		return fmt.Errorf("%w: %w", ErrConfig, err)
	}
	cfg.logWarnings()
	f := &folder{path: cfg.DataDir}
	if err := f.readUse(); err != nil {
		return err
	}
	faults := []error{f.checkMember(cfg.member()), f.checkClusterKey(cfg.ClusterKey)}
	if cfg.HTTPCert != "" {
		_, err := web.LoadCertificate(cfg.HTTPCert, cfg.HTTPKey, cfg.Log)
		faults = append(faults, err)
	}
	if err := errors.Join(faults...); err != nil {
		return fmt.Errorf("%w: %w", ErrConfig, err)
	}
	return nil
}

// HasKey reports whether a data folder has a master's secret, which a start would otherwise make or copy.
func HasKey(dataDir string) bool {
	_, err := os.Stat(filepath.Join(dataDir, secretFile))
	return err == nil
}
