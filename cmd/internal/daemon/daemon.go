// Package daemon is what the daemons share: how flags,
// variables and a file become a config, and how they log, say that they are ready, and exit.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/term"
)

// exitUsage is the exit code for a bad flag, variable or config, as in sysexits(3).
const exitUsage = 64

// A UsageError is a mistake in how the program was started.
type UsageError struct{ error }

// Usage marks an error as a [UsageError].
func Usage(err error) error { return UsageError{err} }

// Main runs a daemon until SIGINT or SIGTERM, and exits. A second signal ends it at once.
func Main(name string, errConfig error, run func(ctx context.Context, args []string) error) {
	surviveSignals()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	err := run(ctx, os.Args[1:])
	if err == nil || errors.Is(err, errDone) {
		return
	}
	for line := range strings.Lines(strings.TrimPrefix(err.Error(), errConfig.Error()+": ")) {
		fmt.Fprintf(os.Stderr, "%s: %s\n", name, strings.TrimSuffix(line, "\n"))
	}
	if _, usage := errors.AsType[UsageError](err); usage || errors.Is(err, errConfig) {
		os.Exit(exitUsage)
	}
	os.Exit(1)
}

// Logging is the part of a daemon's config that concerns its log.
type Logging struct {
	LogLevel string `json:"log_level"`
}

// Logger returns a log on stderr: readable on a terminal, and otherwise JSON.
func (l Logging) Logger() (zerolog.Logger, error) {
	level, ok := map[string]zerolog.Level{
		"debug": zerolog.DebugLevel, "": zerolog.InfoLevel, "info": zerolog.InfoLevel,
		"warn": zerolog.WarnLevel, "warning": zerolog.WarnLevel, "error": zerolog.ErrorLevel,
	}[strings.ToLower(l.LogLevel)]
	if !ok {
		err := fmt.Errorf("log_level: %q is unknown; write debug, info, warn or error", l.LogLevel)
		return zerolog.Nop(), Usage(err)
	}
	zerolog.TimeFieldFormat = "2006-01-02T15:04:05.000Z07:00"
	log := zerolog.New(os.Stderr)
	if term.IsTerminal(int(os.Stderr.Fd())) {
		log = zerolog.New(zerolog.ConsoleWriter{
			Out:        os.Stderr,
			TimeFormat: time.TimeOnly,
			NoColor:    os.Getenv("NO_COLOR") != "",
		})
	}
	return log.Level(level).With().Timestamp().Logger(), nil
}

// SystemDataDir holds the data folders of daemons that run as root.
const SystemDataDir = "/var/lib/brine"

// DataDir returns the default data folder of a role, "master" or "minion". It is empty for a user with no home.
func DataDir(role string) string {
	if os.Geteuid() == 0 {
		return filepath.Join(SystemDataDir, role)
	}
	if state := os.Getenv("XDG_STATE_HOME"); state != "" {
		return filepath.Join(state, "brine", role)
	}
	if home, err := os.UserHomeDir(); err == nil {
		return filepath.Join(home, ".local", "state", "brine", role)
	}
	return ""
}

// UserConfig returns the path of a name in the user's config folder, or "" if there is none.
func UserConfig(name string) string {
	dir, err := os.UserConfigDir()
	if err != nil {
		return ""
	}
	return filepath.Join(dir, "brine", name)
}
