package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/cmd/brine/internal/render"
)

func eventsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "events [TAG-GLOB]",
		Short:             "Print events as they happen, until Ctrl-C",
		Args:              takes(0, 1),
		Example:           "  brine events\n  brine events 'salt/batch/*/done' --out json",
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		glob, err := target.Parse(append(args, "*")[0], target.Options{})
		if err != nil {
			return usage("%v", err)
		}
		ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
		defer stop()
		stream, err := c.Events(ctx)
		if err != nil {
			return err
		}
		defer stream.Close()
		tell("Waiting for events.")
		for err == nil {
			err = printEvent(ctx, stream, glob, *format)
		}
		if ctx.Err() != nil {
			return nil
		}
		return err
	})
	return cmd
}

func printEvent(ctx context.Context, stream *client.Stream, glob *target.Target, format string) error {
	event, err := stream.Next(ctx)
	if errors.Is(err, client.ErrGap) {
		tell("Contact was lost. Jobs' events are caught up on, but those of keys and connections may be missing.")
		return nil
	}
	switch verdict, _ := glob.Match(event.Tag, nil); { // A glob cannot fail.
	case err != nil || verdict != target.Yes:
		return err
	case format == "json":
		return render.JSONLine(os.Stdout, event)
	default:
		fmt.Print(render.Clean(event.Tag), "\t")
		return render.JSONLine(os.Stdout, event.Data)
	}
}

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Args:    takes(0, 0),
		Example: "  brine version --out json",
	}
	format := outFlag(cmd, "text", "json")
	cmd.RunE = func(*cobra.Command, []string) error {
		version := struct {
			Version  string `json:"version"`
			Go       string `json:"go"`
			Platform string `json:"platform"`
		}{bus.Release(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
		line := fmt.Sprintf("brine %s (%s, %s)", version.Version, version.Go, version.Platform)
		return showLine(*format, version, line)
	}
	return cmd
}
