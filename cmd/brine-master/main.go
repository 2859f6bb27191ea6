// Command brine-master is the daemon that runs batches on a fleet of minions.
package main

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/cmd/internal/daemon"
	"github.com/brine/brine/orchestrator"
)

const help = `Run batches on a fleet of minions. The first start makes a CA and the
admin's profile, admin.yaml, in the data folder.

Usage:
  brine-master [flags]
  brine-master keygen FILE     write the secret that a cluster shares; with --data-dir, that master's
  brine-master backup FILE     write keys, grains, jobs and the secret to a file
  brine-master restore FILE    put a backup in an empty data folder; unfinished jobs come back paused
  brine-master verify [FILE]   check a backup, or else the data folder of a stopped master
  brine-master regain FILE     give the user admin a new key, and write its profile to a new file

Examples:
  brine-master
  brine-master --data-dir ./master --listen 127.0.0.1:4555 --auto-accept
  brine-master backup brine.gz

  # One of three masters, each with a copy of the same key.
  brine-master keygen cluster.pem
  brine-master --name a --cluster-key cluster.pem --cluster-listen :4556 --peers a:4556,b:4556,c:4556
`

type config struct {
	orchestrator.Config
	daemon.Logging
}

func main() { daemon.Main("brine-master", orchestrator.ErrConfig, run) }

func run(ctx context.Context, args []string) (err error) {
	go daemon.LimitGarbage(ctx)
	var cfg config
	flags := daemon.NewFlags("master", help, &cfg.DataDir, &cfg.Logging)
	flags.StringVar(&cfg.Listen, "listen", ":"+bus.DefaultPort, "listen for minions and users on this `address`")
	flags.StringVar(&cfg.HTTP, "http", "", "serve the dashboard, salt-api, health checks and metrics on this `address`")
	flags.StringVar(&cfg.HTTPCert, "http-cert", "",
		"serve them with the certificate in this `file` (default one from the master's CA)")
	flags.StringVar(&cfg.HTTPKey, "http-key", "", "the key of that certificate is in this `file`")
	flags.StringVar(&cfg.HTTPURL, "http-url", "", "users reach them at this `URL`, as through a proxy")
	flags.ListVar(&cfg.Advertise, "advertise",
		"the `addresses` at which others reach this master, if not the one it listens on")
	flags.BoolVar(&cfg.AutoAccept, "auto-accept", false,
		"accept the first key that asks for an id; only for trusted networks")
	flags.StringVar(&cfg.Name, "name", "", "this master's `name` (default the host name)")
	flags.StringVar(&cfg.ClusterKey, "cluster-key", "", "share the secret in this `file` with the other masters")
	flags.StringVar(&cfg.ClusterListen, "cluster-listen", "", "listen for the other masters on this `address`")
	flags.ListVar(&cfg.Peers, "peers", "the `addresses` on which the masters listen for each other")
	flags.ListVar(&cfg.FileRoots, "file-roots", "look for brine:// files in these `folders`")
	flags.Uint64Var(&cfg.AcceptLoss, "accept-loss", 0,
		"go on with a damaged journal, and pause its jobs; the master's refusal names the `number`")
	if err := flags.ReadArgs(args); err != nil {
		return err
	}
	if err := flags.Load(&cfg); err != nil {
		return err
	}
	if flags.NArg() > 0 && flags.CheckOnly {
		return daemon.Usage(fmt.Errorf("--check-config does not go with %q; name the file with --config", flags.Arg(0)))
	}
	if flags.NArg() > 0 {
		return maintain(ctx, flags, cfg.DataDir)
	}
	cfg.Log, err = cfg.Logger()
	if err != nil {
		return err
	}
	if flags.CheckOnly {
		return flags.Check(func() error { return orchestrator.CheckConfig(cfg.Config) }, orchestrator.HasKey)
	}
	daemon.LogHangups(ctx, cfg.Log)
	cfg.Started = func() { daemon.NotifyReady(cfg.Log) }
	return orchestrator.Run(ctx, cfg.Config)
}

// maintain runs one of the commands that are not the daemon.
func maintain(ctx context.Context, flags *daemon.Flags, dataDir string) error {
	command := flags.Arg(0)
	file := flags.Arg(1)
	commands := []string{"keygen", "backup", "restore", "verify", "regain"}
	switch {
	case !slices.Contains(commands, command):
		nearest := document.Nearest(command, commands)
		return daemon.Usage(fmt.Errorf("unknown command %q; the nearest is %q", command, nearest))
	case command == "verify" && flags.NArg() == 1:
		return verify(ctx, dataDir, "name a master's folder with --data-dir")
	case flags.NArg() != 2:
		return daemon.Usage(fmt.Errorf("%s takes one file; write `brine-master %[1]s FILE`", command))
	case command == "backup":
		return orchestrator.Backup(ctx, file, dataDir)
	case command == "verify":
		return verify(ctx, file, "name a file that `brine-master backup` wrote")
	case command == "regain":
		return regain(ctx, file, dataDir)
	case command == "restore":
		return orchestrator.Restore(file, dataDir)
	case flags.Changed("data-dir"):
		return orchestrator.Keygen(file, dataDir)
	default:
		return orchestrator.Keygen(file, "")
	}
}

func regain(ctx context.Context, path, dataDir string) error {
	err := orchestrator.Regain(ctx, path, dataDir)
	if err == nil {
		fmt.Printf("The user admin has a new key, in %s. Its old key, its tokens and its sessions have ended.\n", path)
	}
	return err
}

func verify(ctx context.Context, path, ifMissing string) error {
	if _, err := os.Stat(path); err != nil {
		return fmt.Errorf("%w; %s", err, ifMissing)
	}
	summary, err := orchestrator.Verify(ctx, path)
	if err == nil {
		fmt.Printf("%s is intact (%s)\n", path, summary)
	}
	return err
}
