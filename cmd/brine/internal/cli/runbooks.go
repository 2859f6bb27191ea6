package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/cmd/brine/internal/render"
)

const exampleRunbook = "brine runbooks run restart-web --set service=nginx --limit web01"

func runbooksCommand() *cobra.Command {
	return group("runbooks", "Run the jobs that the catalog defines", "  brine runbooks list\n  "+exampleRunbook,
		runbooksList(), runbooksShow(), runbooksRun())
}

// listCommand returns the command that shows a list as a table, with a row for each item.
func listCommand[T any](
	group, short string, list func(*client.Client, context.Context) ([]T, error), heading string, row func(T) []string,
) *cobra.Command {
	cmd := command("list", short, "brine "+group+" list", 0, 0)
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, _ []string) error {
		items, err := list(c, ctx)
		if err != nil {
			return err
		}
		rows := [][]string{strings.Fields(heading)}
		for _, item := range items {
			rows = append(rows, row(item))
		}
		return show(*format, items, rows)
	})
	return cmd
}

func runbooksList() *cobra.Command {
	return listCommand("runbooks", "List the runbooks that you may see", (*client.Client).Runbooks,
		"NAME INPUTS DESCRIPTION", func(r bus.Runbook) []string {
			inputs := strings.Join(slices.Sorted(maps.Keys(r.Inputs)), ",")
			return []string{r.Name, cmp.Or(inputs, "-"), render.Shorten(r.Description, 80)}
		})
}

func runbooksShow() *cobra.Command {
	cmd := command("show NAME", "Show a runbook's inputs, and what it runs", "brine runbooks show restart-web", 1, 1)
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		book, err := c.Runbook(ctx, args[0])
		if err != nil {
			return err
		}
		return showText(*format, book, render.Runbook(book))
	})
	return cmd
}

func runbooksRun() *cobra.Command {
	cmd := command("run NAME", "Run a runbook, and exit as `brine run` does", exampleRunbook, 1, 1)
	var request bus.RunbookRequest
	setFlag(cmd, &request.Inputs, func(text string) any { // The master reads the text by the input's type.
		if text == `""` {
			return ""
		}
		return text
	})
	narrowingFlags(cmd, &request.Limit, &request.Exclude)
	overrideFlags(cmd, &request.Overrides)
	cmd.Flags().BoolVar(&request.Test, "test", false, testHelp)
	cmd.PreRun = func(cmd *cobra.Command, _ []string) { groupTests(cmd, request.Test) }
	startFlags(cmd, &request.RequestID, func(ctx context.Context, c *client.Client, name string) (bus.RunReply, error) {
		request.Name = name
		return c.SubmitRunbook(ctx, request)
	})
	return cmd
}

// startFlags completes a command that starts the job which its one word names.
func startFlags(
	cmd *cobra.Command, requestID *string, submit func(context.Context, *client.Client, string) (bus.RunReply, error),
) {
	cmd.Flags().StringVar(requestID, "request-id", "", requestIDHelp)
	var s starter
	s.addFlags(cmd)
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		*requestID = cmp.Or(*requestID, rand.Text())
		return s.start(ctx, c, *requestID, func(ctx context.Context) (bus.RunReply, error) {
			return submit(ctx, c, args[0])
		})
	})
}
