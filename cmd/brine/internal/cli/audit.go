package cli

import (
	"bufio"
	"cmp"
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/cmd/brine/internal/render"
)

func auditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Print who did what or was refused, the oldest first, as JSON lines",
		Args:  takes(0, 0),
		Example: `  brine audit --user deploy --newer-than 7d
  brine audit --action 'keys.*'
  brine audit --refused`,
	}
	var request bus.AuditRequest
	set := cmd.Flags()
	set.StringVar(&request.User, "user", "", "only of users that match this `glob`")
	set.StringVar(&request.Action, "action", "", "only actions that match this `glob`, such as run or 'jobs.*'")
	set.StringVar(&request.Name, "name", "",
		"only about a minion, user, workflow or node request that matches this `glob`")
	set.StringVar(&request.JID, "jid", "", "only about this `job`")
	set.BoolVar(&request.Refused, "refused", false, "only refusals")
	set.Func("newer-than", "only from less than this `time` ago (also --since)", parseInto(&request.NewerThan))
	set.SetNormalizeFunc(alias(map[string]string{"since": "newer-than"}))
	outFlag(cmd, "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, _ []string) error {
		out := bufio.NewWriter(os.Stdout)
		err := c.Audit(ctx, request, func(entry bus.AuditEntry) error { return render.JSONLine(out, entry) })
		return cmp.Or(out.Flush(), err)
	})
	return cmd
}
