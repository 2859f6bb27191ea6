package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/cmd/brine/internal/render"
	"github.com/brine/brine/cmd/internal/daemon"
	"github.com/brine/brine/minion"
	"github.com/brine/brine/orchestrator"
)

const (
	maxLocal     = 1000
	anyLocalPort = "127.0.0.1:0"
)

// A localFleet is a master and minions in this process, on loopback, in a folder that goes with them.
type localFleet struct {
	dir     string
	client  *client.Client
	cancel  context.CancelCauseFunc
	daemons sync.WaitGroup
	// stopListening comes last, or a second signal would end the process before it has cleaned up.
	stopListening func()
}

// startLocal returns once every minion is connected. The context that it
// returns ends with a signal that would otherwise leave the fleet's commands behind.
func startLocal(ctx context.Context, minions int, http string) (context.Context, *localFleet, error) {
	if minions > maxLocal {
		return nil, nil, usage("%d minions are too many for one process; use at most %d", minions, maxLocal)
	}
	ctx, stopListening := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGHUP)
	// A closed stdout must not end the process before it has cleaned up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	starting, started := signal.NotifyContext(ctx, os.Interrupt)
	defer started()
	dir, err := os.MkdirTemp("", "brine-")
	if err != nil {
		stopListening()
		return nil, nil, err
	}
	f := &localFleet{dir: dir, stopListening: stopListening}
	var life context.Context
	life, f.cancel = context.WithCancelCause(ctx)
	defer context.AfterFunc(starting, func() { f.cancel(exitError{code: exitInterrupted}) })()
	if err := f.start(life, minions, http); err != nil {
		if life.Err() != nil {
			err = context.Cause(life)
		}
		f.stop()
		return nil, nil, err
	}
	return ctx, f, nil
}

func (f *localFleet) start(ctx context.Context, minions int, http string) error {
	log, err := daemon.Logging{LogLevel: "error"}.Logger()
	if err != nil {
		return err
	}
	ready := make(chan bus.Profile, 1)
	f.daemons.Go(func() {
		f.cancel(orchestrator.Run(ctx, orchestrator.Config{
			DataDir: filepath.Join(f.dir, "master"),
			Listen:  anyLocalPort,
			HTTP:    http,
			Name:    "local",
			Log:     log,
			Ready:   func(profile bus.Profile) { ready <- profile },
		}))
	})
	var profile bus.Profile
	select {
	case profile = <-ready:
	case <-ctx.Done():
		return ctx.Err()
	}
	f.client, err = client.Dial(ctx, profile)
	if err != nil {
		return err
	}
	// With a token rather than auto-accept, no other user of this machine can join.
	token, err := f.client.NewToken(ctx, bus.TokenRequest{Uses: batch.Count(minions)})
	if err != nil {
		return err
	}
	for i := range minions {
		id := fmt.Sprintf("minion%0*d", len(strconv.Itoa(minions)), i+1)
		f.daemons.Go(func() {
			f.cancel(minion.Run(ctx, minion.Config{
				Masters:   profile.Masters,
				DataDir:   filepath.Join(f.dir, id),
				ID:        id,
				Token:     token.Token,
				Throwaway: true,
				Log:       log,
			}))
		})
	}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if status, err := f.client.Status(ctx); err != nil || status.MinionsUp == minions {
			return err
		}
	}
	return errors.New("the local minions did not all connect within a minute; try fewer, or raise `ulimit -n`")
}

func (f *localFleet) stop() {
	defer f.stopListening()
	if f.client != nil {
		f.client.Close()
	}
	f.cancel(nil)
	f.daemons.Wait()
	if err := os.RemoveAll(f.dir); err != nil {
		tell("The local fleet's folder is left behind: %v", err)
	}
}

// untilOutputCloses returns a context that ends when a write finds that nobody reads stdout or stderr.
// SIGPIPE alone does not show that, since a write to any closed socket raises it too.
func untilOutputCloses(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	brokenPipes := make(chan os.Signal, 1)
	signal.Notify(brokenPipes, syscall.SIGPIPE)
	go func() {
		defer signal.Stop(brokenPipes)
		for {
			select {
			case <-ctx.Done():
				return
			case <-brokenPipes:
				if outputIsClosed() {
					cancel()
				}
			}
		}
	}()
	return ctx, cancel
}

func outputIsClosed() bool {
	streams := []unix.PollFd{{Fd: 1, Events: unix.POLLOUT}, {Fd: 2, Events: unix.POLLOUT}}
	_, _ = unix.Poll(streams, 0) // If it fails, the next write asks again.
	return (streams[0].Revents|streams[1].Revents)&(unix.POLLERR|unix.POLLHUP) != 0
}

func devCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a throwaway master and minions on this machine, with their dashboard, until Ctrl-C",
		Args:  takes(0, 0),
		Long: `Run a throwaway master and minions on this machine, until Ctrl-C. They listen
on loopback only, and the commands that they are given really run here, as you.`,
		Example: "  brine dev --minions 20",
	}
	format := outFlag(cmd, "text", "json")
	minions := batch.Count(5)
	cmd.Flags().Func("minions", "start `N` minions (default 5)", parseInto(&minions))
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		interrupted, stop := signal.NotifyContext(cmd.Context(), os.Interrupt)
		defer stop()
		ctx, fleet, err := startLocal(interrupted, int(minions), anyLocalPort)
		if err != nil {
			return err
		}
		defer fleet.stop()
		dev := struct {
			Profile string `json:"profile"`
			login
		}{Profile: filepath.Join(fleet.dir, "master", "admin.yaml")}
		dev.login, err = newLogin(ctx, fleet.client, "")
		if err != nil {
			return err
		}
		tell("A master and %s are running. "+
			"This link opens their dashboard once, and `brine ui` makes another:\n\n%s\n\n"+
			"In another terminal:\n", render.Count(minions, "minion"), dev.Link)
		if err := showLine(*format, dev, "export BRINE_PROFILE="+dev.Profile); err != nil {
			return err
		}
		tell("brine run -b 2 '*' cmd.run 'sleep 1; echo hi from $BRINE_MINION_ID'\n\n" +
			"Ctrl-C stops them, and removes all that they have stored.")
		<-ctx.Done()
		return nil
	}
	return cmd
}
