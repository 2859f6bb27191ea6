package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/cmd/brine/internal/render"
)

func nodesCommand() *cobra.Command {
	return group("nodes", "Borrow machines from providers, and see who has which",
		"  brine nodes request --label builder --count 2\n  brine nodes list",
		nodesRequest(), nodesRelease(), nodesList(), nodesProviders())
}

func loanFlags(set *pflag.FlagSet, r *bus.LoanRequest) {
	set.SortFlags = false
	set.Func("label", "borrow machines with this `label`, or LABEL=N; may repeat", func(value string) error {
		label, text, counted := strings.Cut(value, "=")
		count := batch.Count(1)
		if counted {
			if err := count.UnmarshalText([]byte(text)); err != nil {
				return err
			}
		}
		if r.Labels == nil {
			r.Labels = map[string]batch.Count{}
		}
		r.Labels[label] += count
		return nil
	})
	set.Func("count", "borrow `N` of the one label (default 1)", parseInto(&r.Count))
	set.StringVar(&r.Provider, "provider", "", "prefer the provider with this `name`")
	r.Priority = set.Int("priority", 0, "serve it before requests with a higher `number`")
	r.Reuse = new(true)
	set.IntVar(&r.RelativePriority, "relative-priority", 0, "and among equals, before those with a higher `number`")
	set.BoolVar(r.Reuse, "reuse", true,
		"take machines that are ready; with --reuse=false only those made for this request")
	set.Func("wait", "fail after this `time` (default 30m)", positive(&r.Wait))
	set.Func("expiry", "give the machines back after this `time` (default 4h)", positive(&r.Expiry))
	set.StringVar(&r.RequestID, "request-id", "",
		"give the same request whenever this `id` is repeated (default random)")
}

// positive reads a time for which 0 would silently mean the default.
func positive(d *batch.Duration) func(string) error {
	return func(text string) error {
		if err := d.UnmarshalText([]byte(text)); err != nil || *d > 0 {
			return err
		}
		return errors.New("it must be more than 0; leave it out for the default")
	}
}

func nodesRequest() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "request --label LABEL",
		Short:   "Borrow machines, and wait until they are there; Ctrl-C withdraws the request",
		Args:    takes(0, 0),
		Example: "  brine nodes request --label builder --count 2 --provider cloud --expiry 1h",
	}
	var request bus.LoanRequest
	loanFlags(cmd.Flags(), &request)
	async := cmd.Flags().Bool("async", false, "do not wait")
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, _ []string) error {
		for label, count := range request.Labels {
			if len(request.Labels) == 1 && count == 1 {
				request.Label = label
				request.Labels = nil
			}
		}
		request.RequestID = cmp.Or(request.RequestID, rand.Text())
		waiting, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
		defer stop()
		loan, err := c.RequestNodes(ctx, request)
		if err != nil {
			return err
		}
		if *async {
			return showLine(*format, loan, loan.ID)
		}
		id := loan.ID
		tell("Request %s is waiting for %s.", id, request.Nodes)
		loan, err = c.AwaitNodes(waiting, id)
		if waiting.Err() != nil {
			stop()
			loan, err = c.ReleaseNodes(ctx, bus.ReleaseRequest{ID: id})
		}
		if err != nil {
			return exit(exitLostContact, "request %s may still be open: %v; `brine nodes list` shows it", id, err)
		}
		return showLoan(loan, *format)
	})
	return cmd
}

func showLoan(loan bus.Loan, format string) error {
	var rows [][]string
	for _, id := range loan.Nodes {
		rows = append(rows, []string{id})
	}
	switch err := show(format, loan, rows); {
	case err != nil:
		return err
	case loan.State == bus.LoanFulfilled:
		tell("Lent by %s until %s; `brine nodes release %s` gives them back.",
			loan.Provider, render.When(loan.Expires), loan.ID)
		return nil
	case loan.State == bus.LoanFailed:
		return exit(exitFailed, "request %s failed: %s", loan.ID, loan.Reason)
	default:
		return exit(exitCanceled, "request %s is over: %s", loan.ID, loan.Reason)
	}
}

func nodesRelease() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "release ID",
		Short:             "Give back the machines of a request, which its id or any of theirs names, or withdraw it",
		Args:              takes(1, 1),
		Example:           "  brine nodes release " + exampleJID,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	forget := cmd.Flags().Bool("forget", false,
		"give up the node ID, whose delete keeps failing; the machine is then yours to remove")
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		loan, err := c.ReleaseNodes(ctx, bus.ReleaseRequest{ID: args[0], Forget: *forget})
		if err != nil {
			return err
		}
		line := fmt.Sprintf("Request %s is %s.", loan.ID, loan.State)
		if *forget {
			line = fmt.Sprintf("Node %s is forgotten.", args[0])
		}
		return showLine(*format, loan, line)
	})
	return cmd
}

func nodesList() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the open requests, and the machines that are made or lent",
		Example: "  brine nodes list --all",
		Args:    takes(0, 0),
	}
	all := cmd.Flags().Bool("all", false, "also list the last requests that have ended")
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, _ []string) error {
		list, err := c.Nodes(ctx)
		if err != nil {
			return err
		}
		tellNotices(list.Notices)
		if !*all {
			ended := func(l bus.Loan) bool { return !l.State.Waiting() && l.State != bus.LoanFulfilled }
			list.Requests = slices.DeleteFunc(list.Requests, ended)
		}
		rows := [][]string{{"REQUEST", "STATE", "REQUESTOR", "WANTS", "PROVIDER", "UNTIL", "NOTE"}}
		for _, l := range list.Requests {
			until := "-"
			if l.Step != "" {
				until = "step " + l.Step + " ends"
			} else if !l.Expires.IsZero() {
				until = render.When(l.Expires)
			}
			if l.Reason == "" && len(l.DeclinedBy) > 0 {
				l.Reason = "declined by " + render.Names(l.DeclinedBy, 5)
			}
			rows = append(rows, []string{
				l.ID, string(l.State), l.Requestor, l.Request.String(), cmp.Or(l.Provider, "-"), until, l.Reason,
			})
		}
		rows = append(rows, nil, []string{"NODE", "STATE", "PROVIDER", "LABEL", "REQUEST", "SINCE", "NOTE"})
		for _, n := range list.Nodes {
			rows = append(rows, []string{
				n.ID, string(n.State), n.Provider, n.Label, cmp.Or(n.Holder, "-"), render.When(n.Since), n.Reason,
			})
		}
		return show(*format, list, rows)
	})
	return cmd
}

func nodesProviders() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "providers",
		Short:   "Show the providers, what is in use, and how long requests wait",
		Example: "  brine nodes providers",
		Args:    takes(0, 0),
	}
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, _ []string) error {
		reply, err := c.Providers(ctx)
		if err != nil {
			return err
		}
		return show(*format, reply, render.Providers(reply))
	})
	return cmd
}
