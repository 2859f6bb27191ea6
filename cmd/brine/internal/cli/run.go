package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/signal"
	"time"

	"github.com/spf13/cobra"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/cmd/brine/internal/render"
)

type runner struct {
	flags          *specFlags
	view           func() render.Options
	file           string
	local          batch.Count
	async, preview bool
}

func runCommand() *cobra.Command {
	r := new(runner)
	cmd := &cobra.Command{
		Use:   "run [flags] TARGET FUNCTION [WORD...]",
		Short: "Run a function on the minions that match a target",
		Long: `Run a function on the minions that match a target, a window of them at a time.

The target is a glob of ids unless a flag gives another type. A time is seconds
(5, 0.5) or has a unit (90s, 10m). Ctrl-C cancels the job: nothing more starts,
and what is running finishes. Closing the terminal leaves the job running.

Exit codes: 0 all ok; 1 some failed; 2 none matched; 3 some down, timed out or
skipped; 4 canceled; 64 invalid; 69 not submitted; 75 contact lost; 77 not allowed.`,
		Example: `  brine run -b 10% 'web*' cmd.run 'systemctl restart app'
  brine run -C 'G@os:Debian and not db*' cmd.run 'apt-get -qq update' timeout=60
  brine run --preview-target -G role:web
  brine run -f restart.yaml --async
  brine run --local 20 -b 5 '*' cmd.run 'echo hi from $BRINE_MINION_ID'`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              r.run,
	}
	r.flags = batchFlags(cmd.Flags())
	cmd.Flags().StringVarP(&r.file, "file", "f", "", "read the batch from this `file`, or - for stdin; flags override it")
	cmd.Flags().Func("local", "run on a throwaway master and `N` minions on this machine", func(n string) error {
		return r.local.UnmarshalText([]byte(n))
	})
	cmd.Flags().BoolVar(&r.async, "async", false, "print only the jid, and leave the job running")
	cmd.Flags().BoolVar(&r.preview, "preview-target", false, "list the minions that match, and run nothing")
	r.view = viewFlags(cmd)
	return cmd
}

func (r *runner) spec(args []string) (spec batch.Spec, err error) {
	switch {
	case r.file != "" && len(args) > 0:
		return spec, usage("the file names the target and the function; drop %q, or drop -f", args[0])
	case r.file != "":
		spec, err = readSpec(r.file)
	case len(args) == 0 || len(args) == 1 && !r.preview:
		return spec, usage("a target and a function are needed; write them like `brine run '*' test.ping`")
	default:
		if spec.Target = args[:1]; len(args) > 1 {
			spec.Fun, spec.Words = args[1], args[2:]
		}
	}
	if err := cmp.Or(err, r.flags.apply(&spec)); err != nil {
		return spec, err
	}
	if err := spec.Validate(); err != nil && !r.preview {
		return spec, usage("%v", err)
	}
	return spec, checkTarget(spec)
}

func (r *runner) run(cmd *cobra.Command, args []string) error {
	spec, err := r.spec(args)
	if err != nil {
		return err
	}
	ctx := cmd.Context()
	var c *client.Client
	switch {
	case r.local == 0:
		c, err = connect(cmd)
	case r.async:
		err = usage("with --local the master would be gone before the job ran; drop --async, or use `brine dev`")
	default:
		var fleet *localFleet
		if ctx, fleet, err = startLocal(ctx, int(r.local)); err == nil {
			defer fleet.stop()
			c = fleet.client
		}
	}
	if err != nil {
		return err
	}
	defer c.Close()
	if r.preview {
		return preview(ctx, c, spec, r.view().Format)
	}
	if err = r.submit(ctx, c, spec); err != nil && r.local > 0 && (ctx.Err() != nil || exitCode(err) == exitLostContact) {
		return exitError{code: exitInterrupted} // The job goes with its master, so there is nothing to advise.
	}
	return err
}

func matchRequest(spec batch.Spec) bus.MatchRequest {
	return bus.MatchRequest{Target: spec.Target, TargetType: spec.TargetType, Delimiter: spec.Delimiter}
}

func preview(ctx context.Context, c *client.Client, spec batch.Spec, format string) error {
	matches, err := c.Match(ctx, matchRequest(spec))
	if err != nil {
		return err
	}
	tellNotices(matches.Notices)
	var rows [][]string
	for _, id := range matches.Items {
		rows = append(rows, []string{"- " + id})
	}
	if err := show(format, matches.Items, rows); err != nil || len(rows) > 0 {
		return err
	}
	return exit(exitNoMatch, "no minion matches %.80q; `brine minions` lists those that are accepted", spec.Target)
}

func (r *runner) submit(ctx context.Context, c *client.Client, spec batch.Spec) error {
	spec.RequestID = cmp.Or(spec.RequestID, rand.Text())
	// The first Ctrl-C cancels the job, as soon as there is one, and the second leaves.
	interrupts := make(chan os.Signal, 2)
	signal.Notify(interrupts, os.Interrupt)
	defer signal.Stop(interrupts)
	ctx, leave := context.WithCancel(ctx)
	defer leave()
	canceled, cancel := context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		for _, act := range []func(){cancel, leave} {
			select {
			case <-interrupts:
				act()
			case <-ctx.Done():
			}
		}
	}()

	submitting, stopSubmitting := context.WithCancel(ctx)
	defer stopSubmitting()
	// A master that is there answers in a moment. One that is not must not get the job later.
	defer context.AfterFunc(canceled, func() { time.AfterFunc(500*time.Millisecond, stopSubmitting) })()
	reply, err := c.Submit(submitting, spec)
	if err != nil && (exitCode(err) == exitLostContact || submitting.Err() != nil) {
		return exit(exitLostContact, "%v; the job may be running: repeat the command with --request-id %s to follow it or start it", err, spec.RequestID)
	} else if err != nil {
		return err
	}
	if r.async && canceled.Err() == nil {
		tellNotices(reply.Notices)
		return show(r.view().Format, reply, [][]string{{reply.JID}})
	}
	view := newView(c, r.view())
	defer context.AfterFunc(canceled, func() {
		view.Say("Canceling. Press Ctrl-C again to leave without waiting.")
		if _, err := c.Cancel(ctx, reply.JID); err != nil && ctx.Err() == nil {
			view.Say("The job was not canceled: " + render.Clean(err.Error()))
		}
	})()
	return follow(ctx, c, reply.JID, view, fmt.Sprintf(" (request id %s)", spec.RequestID))
}
