// Command brine-relay is the daemon that stands in for the masters at a site.
package main

import (
	"context"
	"fmt"

	"github.com/brine/brine/cmd/internal/daemon"
	"github.com/brine/brine/orchestrator/relay"
)

const help = `Take a site's minions, and carry their messages to the masters over one connection.
A file crosses that connection once.

Usage:
  brine-relay --site FILE [flags]

Examples:
  # With the file from "brine sites add east --id 'east-*' --site-out east.yaml".
  brine-relay --site east.yaml --listen :4555

  # From a network that lets out only HTTPS, through a proxy.
  brine-relay --site east.yaml --master wss://brine.example.com/bus --proxy http://proxy:3128
`

type config struct {
	relay.Config
	daemon.Logging
}

func main() { daemon.Main("brine-relay", relay.ErrConfig, run) }

func run(ctx context.Context, args []string) (err error) {
	go daemon.LimitGarbage(ctx)
	var cfg config
	flags := daemon.NewFlags("relay", help, &cfg.DataDir, &cfg.Logging)
	flags.StringVar(&cfg.Site, "site", "", "serve the site in this `file`")
	flags.StringVar(&cfg.Listen, "listen", "", "listen for minions on this `address` (default :4555)")
	flags.StringVar(&cfg.Name, "name", "", "this relay's `name` (default the host name)")
	flags.ListVar(&cfg.Masters, "master", "the masters' `addresses` (default those in the site's file)")
	flags.StringVar(&cfg.Proxy, "proxy", "", "reach them through the HTTP proxy at this `URL`")
	if err := flags.ReadArgs(args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return daemon.Usage(fmt.Errorf("%q is not a flag; --help lists them", flags.Arg(0)))
	}
	if err := flags.Load(&cfg); err != nil {
		return err
	}
	cfg.Log, err = cfg.Logger()
	if err != nil {
		return err
	}
	if flags.CheckOnly {
		keepsNoKey := func(string) bool { return true } // So a new folder loses nothing.
		return flags.Check(func() error { return relay.CheckConfig(cfg.Config) }, keepsNoKey)
	}
	daemon.LogHangups(ctx, cfg.Log)
	cfg.Started = func() { daemon.NotifyReady(cfg.Log) }
	return relay.Run(ctx, cfg.Config)
}
