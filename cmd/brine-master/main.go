// Command brine-master is the daemon that runs batches on a fleet of minions.
package main

import (
	"context"
	"fmt"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/cmd/internal/daemon"
	"github.com/brine/brine/orchestrator"
)

const help = `Run batches on a fleet of minions. The first start makes a CA and the
admin's profile, admin.yaml, in the data folder.

Usage:
  brine-master [flags]

Examples:
  brine-master
  brine-master --data-dir ./master --listen 127.0.0.1:4555 --auto-accept
`

type config struct {
	orchestrator.Config
	daemon.Logging
}

func main() { daemon.Main("brine-master", orchestrator.ErrConfig, run) }

func run(ctx context.Context, args []string) (err error) {
	var cfg config
	flags := daemon.NewFlags("master", help, &cfg.DataDir, &cfg.Logging)
	flags.StringVar(&cfg.Listen, "listen", ":"+bus.DefaultPort, "listen for minions and users on this `address`")
	flags.ListVar(&cfg.Advertise, "advertise", "the `addresses` at which others reach this master, if not the one it listens on")
	flags.BoolVar(&cfg.AutoAccept, "auto-accept", false, "accept the first key that asks for an id; only for trusted networks")
	flags.StringVar(&cfg.Name, "name", "", "this master's `name` (default the host name)")
	if err := flags.Load(args, &cfg); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return daemon.Usage(fmt.Errorf("%q is not a flag; --help lists them", flags.Arg(0)))
	}
	if cfg.Log, err = cfg.Logger(); err != nil {
		return err
	}
	return orchestrator.Run(ctx, cfg.Config)
}
