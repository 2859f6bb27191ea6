// Command brine-minion is the agent that runs a master's calls on a machine.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/cmd/internal/daemon"
	"github.com/brine/brine/minion"
)

const help = `Run a Brine master's calls on this machine.

Usage:
  brine-minion --master HOST:PORT[,...] [flags]
  brine-minion event TAG [KEY=VALUE...]    tell the master of something, for its triggers

Examples:
  # Join with a token from "brine keys token".
  brine-minion --master master.example.com --token "$TOKEN"

  # Ask to join, and wait for "brine keys accept web01".
  brine-minion --master master.example.com --id web01 --grains /etc/brine/grains.yaml

  # From a network that lets out only HTTPS, through a proxy.
  brine-minion --master wss://brine.example.com/bus --proxy http://proxy:3128 --token "$TOKEN"

  # As root on a minion.
  brine-minion event disk/full mount=/var
`

type config struct {
	minion.Config
	daemon.Logging
}

func main() { daemon.Main("brine-minion", minion.ErrConfig, run) }

func run(ctx context.Context, args []string) error {
	var cfg config
	flags := daemon.NewFlags("minion", help, &cfg.DataDir, &cfg.Logging)
	flags.ListVar(&cfg.Masters, "master", "the masters' `addresses`, with commas between them")
	flags.StringVar(&cfg.Proxy, "proxy", "", "reach them through the HTTP proxy at this `URL`")
	flags.StringVar(&cfg.ID, "id", "", "this minion's `id` (default the one it enrolled with, or else the host name)")
	flags.StringVar(&cfg.Grains, "grains", "", "add the grains in this `file` to those detected")
	flags.StringVar(&cfg.Token, "token", "", "join with this `token`")
	flags.StringVar(&cfg.MasterFingerprint, "master-fingerprint", "", "trust only the master with this `fingerprint`")
	flags.StringVar(&cfg.ModulesDir, "modules-dir", "", "offer each program in this `folder` as a function")
	flags.StringVar(&cfg.ReturnersDir, "returners-dir", "", "offer each program in this `folder` as a returner")
	if err := flags.ReadArgs(args); err != nil {
		return err
	}
	if flags.Arg(0) == "event" && !flags.CheckOnly {
		return sendEvent(ctx, flags, &cfg)
	}
	if flags.NArg() > 0 {
		return daemon.Usage(fmt.Errorf("%q is not a flag; --help lists them", flags.Arg(0)))
	}
	err := flags.Load(&cfg)
	if err == nil {
		cfg.Log, err = cfg.Logger()
	}
	if flags.CheckOnly {
		if err != nil {
			return err
		}
		return flags.Check(func() error { return minion.CheckConfig(cfg.Config) }, minion.HasKey)
	}
	if err == nil {
		err = serve(ctx, cfg.Config)
		if !errors.Is(err, minion.ErrConfig) {
			return err
		}
	}
	return fallBack(ctx, flags, &cfg, err)
}

func serve(ctx context.Context, cfg minion.Config) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	daemon.LogHangups(ctx, cfg.Log)
	go shrinkWhenIdle(ctx)
	cfg.Started = func() { daemon.NotifyReady(cfg.Log) }
	return minion.Run(ctx, cfg)
}

// fallBack runs the minion on its last good config, under the same flags and variables.
// If it cannot, it returns the fault.
func fallBack(ctx context.Context, flags *daemon.Flags, cfg *config, fault error) error {
	// The folder has the last good config, and a file that does not parse may be what names the folder.
	for line := range bytes.Lines(flags.Text()) {
		if bytes.HasPrefix(line, []byte("data_dir:")) {
			_ = document.Decode("", line, cfg) // The fault may be on this very line.
		}
	}
	if flags.Override() != nil {
		return fault
	}
	lastGood, err := minion.LastGood(cfg.DataDir, flags.Text(), fault)
	if errors.Is(err, minion.ErrNoLastGood) {
		return fault
	}
	if err != nil {
		return fmt.Errorf("%w\nthe last good config is not used: %w", fault, err)
	}

	*cfg = config{Config: lastGood}
	if flags.Override() != nil {
		return fault
	}
	if len(cfg.Masters) == 0 {
		return fmt.Errorf("%w\nthe last good config is not used: its masters are no longer named", fault)
	}
	cfg.Log, err = cfg.Logger()
	if err != nil {
		return fault
	}
	err = serve(ctx, cfg.Config)
	if errors.Is(err, minion.ErrConfig) { // The fault is in a flag or a variable.
		return fault
	}
	return err
}
