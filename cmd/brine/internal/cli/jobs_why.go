package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/cmd/brine/internal/render"
)

func jobsWhy() *cobra.Command {
	cmd := jobCommand("why", "Say which grains, sites or earlier jobs the failed minions have in common",
		"\n  brine jobs why "+exampleJID+" --out json")
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		why, err := c.Why(ctx, args[0])
		if err != nil {
			return err
		}
		if *format == "json" {
			return render.JSON(os.Stdout, why)
		}
		tellNotices(why.Notices)
		return render.Why(os.Stdout, why)
	})
	return cmd
}

// hintAtWhy names `jobs why` after a batch with enough failures and successes for that to find anything.
func hintAtWhy(record *bus.Record) {
	const several = 3
	counts := record.Counts
	failures := counts[batch.Failed] + counts[batch.TimedOut] + counts[batch.Interrupted]
	if record.Flow == nil && record.Status.Ended() && failures >= several && counts[batch.OK] >= several {
		tell("`brine jobs why %s` looks for what the failures have in common.", record.JID)
	}
}
