// Command brine-minion is the agent that runs a master's calls on a machine.
package main

import (
	"context"
	"fmt"

	"github.com/brine/brine/cmd/internal/daemon"
	"github.com/brine/brine/minion"
)

const help = `Run a Brine master's calls on this machine.

Usage:
  brine-minion --master HOST:PORT[,...] [flags]

Examples:
  # Join with a token from "brine keys token".
  brine-minion --master master.example.com --token "$TOKEN"

  # Ask to join, and wait for "brine keys accept web01".
  brine-minion --master master.example.com --id web01 --grains /etc/brine/grains.yaml
`

type config struct {
	minion.Config
	daemon.Logging
}

func main() { daemon.Main("brine-minion", minion.ErrConfig, run) }

func run(ctx context.Context, args []string) (err error) {
	var cfg config
	flags := daemon.NewFlags("minion", help, &cfg.DataDir, &cfg.Logging)
	flags.ListVar(&cfg.Masters, "master", "the masters' `addresses`, with commas between them")
	flags.StringVar(&cfg.ID, "id", "", "this minion's `id` (default the one it enrolled with, or else the host name)")
	flags.StringVar(&cfg.Grains, "grains", "", "add the grains in this `file` to those detected")
	flags.StringVar(&cfg.Token, "token", "", "join with this `token`")
	flags.StringVar(&cfg.MasterFingerprint, "master-fingerprint", "", "trust only the master with this `fingerprint`")
	flags.StringVar(&cfg.ModulesDir, "modules-dir", "", "offer each program in this `folder` as a function")
	flags.StringVar(&cfg.ReturnersDir, "returners-dir", "", "offer each program in this `folder` as a returner")
	if err := flags.Load(args, &cfg); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return daemon.Usage(fmt.Errorf("%q is not a flag; --help lists them", flags.Arg(0)))
	}
	if cfg.Log, err = cfg.Logger(); err != nil {
		return err
	}
	if flags.CheckOnly {
		return flags.Verdict(minion.CheckConfig(cfg.Config))
	}
	daemon.LogHangups(ctx, cfg.Log)
	cfg.Started = func() { daemon.NotifyReady(cfg.Log) }
	return minion.Run(ctx, cfg.Config)
}
