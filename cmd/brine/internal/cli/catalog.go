package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/cmd/brine/internal/render"
)

func catalogCommand() *cobra.Command {
	return group("catalog", "Define runbooks, schedules, triggers, notifiers, nodegroups and providers",
		"  brine catalog apply catalog/ --dry-run\n  brine catalog apply catalog/\n  brine catalog list",
		catalogApply(), catalogList(), catalogShow(), catalogHistory(), catalogDelete(), catalogExport())
}

func catalogApply() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "apply FILE|DIR...",
		Short:   "Check documents, show what they change, and store all of them or none",
		Example: "  brine catalog apply catalog/ --prune --dry-run\n  brine catalog apply nightly.yaml",
		Args:    takes(1, math.MaxInt),
	}
	var request bus.CatalogRequest
	cmd.Flags().BoolVar(&request.DryRun, "dry-run", false, "show the difference, and store nothing")
	cmd.Flags().BoolVar(&request.Prune, "prune", false, "also delete every document that is not among them")
	format := outFlag(cmd, "text", "json")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		written, err := readCatalog(args)
		if err != nil {
			return err
		}
		return withClient(func(ctx context.Context, c *client.Client, _ []string) error {
			reply, err := applyCatalog(ctx, c, written, request)
			if err != nil {
				return err
			}
			return showChanges(*format, reply, request.DryRun)
		})(cmd, args)
	}
	return cmd
}

// applyCatalog has the master check everything before any file is uploaded.
func applyCatalog(
	ctx context.Context, c *client.Client, written *writtenCatalog, request bus.CatalogRequest,
) (reply bus.CatalogReply, err error) {
	request.Documents = written.documents
	check := request
	check.DryRun = request.DryRun || len(written.faults)+len(written.files) > 0
	if len(written.documents) > 0 || len(written.faults) == 0 {
		reply, err = c.ApplyCatalog(ctx, check)
	}
	if len(written.faults) > 0 || exitCode(err) == exitUsage {
		return reply, inOrderOfPlace(errors.Join(written.faults.Err(), err))
	}
	if err != nil || check.DryRun == request.DryRun {
		return reply, err
	}
	if err := uploading(ctx, c, written.upload); err != nil {
		return reply, err
	}
	return c.ApplyCatalog(ctx, request)
}

var faultPlace = regexp.MustCompile(`^.+?:( line )?\d+:`)

// inOrderOfPlace sorts faults by their file and line. Those that have none come last.
func inOrderOfPlace(faults error) error {
	var placed, others []string
	for line := range strings.SplitSeq(faults.Error(), "\n") {
		if faultPlace.MatchString(line) {
			placed = append(placed, line)
		} else {
			others = append(others, line)
		}
	}
	slices.SortStableFunc(placed, batch.CompareIDs)
	return usage("%s", strings.Join(append(placed, others...), "\n"))
}

func showChanges(format string, reply bus.CatalogReply, dryRun bool) error {
	tellNotices(reply.Notices)
	if format == "json" {
		return render.JSON(os.Stdout, reply)
	}
	return render.CatalogChanges(os.Stdout, reply, dryRun)
}

func catalogList() *cobra.Command {
	cmd := command("list [KIND]", "List the documents", "brine catalog list schedule", 0, 1)
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		documents, err := c.Documents(ctx, bus.DocumentsRequest{Kind: cmp.Or(args...)})
		if err != nil {
			return err
		}
		rows := [][]string{{"KIND", "NAME", "VERSION", "APPLIED", "BY", "DESCRIPTION"}}
		for _, d := range documents {
			description := render.Shorten(d.Description, 60)
			row := []string{d.Kind, d.Name, fmt.Sprint(d.Version), render.When(d.Applied), d.AppliedBy, description}
			rows = append(rows, row)
		}
		return show(*format, documents, rows)
	})
	return cmd
}

// documentCommand returns a command that acts on one document.
func documentCommand(
	verb, short string, act func(ctx context.Context, c *client.Client, name bus.DocumentName, format string) error,
) *cobra.Command {
	cmd := command(verb+" KIND NAME", short, "brine catalog "+verb+" schedule nightly", 2, 2)
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		return act(ctx, c, bus.DocumentName{Kind: args[0], Name: args[1]}, *format)
	})
	return cmd
}

func catalogShow() *cobra.Command {
	return documentCommand("show", "Print a document as it was applied",
		func(ctx context.Context, c *client.Client, name bus.DocumentName, format string) error {
			d, err := c.Document(ctx, name)
			if err != nil {
				return err
			}
			return showText(format, d, d.Text)
		})
}

func catalogHistory() *cobra.Command {
	return documentCommand("history", "Show who has changed a document and how, the newest first",
		func(ctx context.Context, c *client.Client, name bus.DocumentName, format string) error {
			versions, err := c.DocumentHistory(ctx, name)
			if err != nil {
				return err
			}
			tellNotices(versions.Notices)
			return showText(format, versions.Items, render.DocumentHistory(versions.Items))
		})
}

func catalogDelete() *cobra.Command {
	return documentCommand("delete", "Delete a document that no other refers to",
		func(ctx context.Context, c *client.Client, name bus.DocumentName, format string) error {
			reply, err := c.DeleteDocument(ctx, name)
			if err != nil {
				return err
			}
			return showChanges(format, reply, false)
		})
}

func catalogExport() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "export DIR",
		Short:   "Write the documents and their files to an empty folder, as apply takes them",
		Example: "  brine catalog export catalog/",
		Args:    takes(1, 1),
	}
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		documents, err := c.Documents(ctx, bus.DocumentsRequest{Content: true})
		if err == nil {
			err = exportCatalog(ctx, c, args[0], documents)
		}
		if err != nil {
			return err
		}
		line := fmt.Sprintf("Wrote %s to %s.", render.Count(len(documents), "document"), args[0])
		return showLine(*format, bus.CountReply{Count: len(documents)}, line)
	})
	return cmd
}
