package cli

import (
	"context"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/cmd/brine/internal/render"
)

const exampleUser = "  brine users add deploy --allow 'web*:service.*,test.*' --profile-out deploy.yaml"

func usersCommand() *cobra.Command {
	return group("users", "Say who may do what", exampleUser+"\n  brine users list",
		usersAdd(), usersList(), usersEdit(), usersRotate(), usersDisable(), usersEnable(), usersRemove(),
		usersToken(), usersRevoke())
}

func usersAdd() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "add NAME --profile-out FILE",
		Short:             "Add a user, and write its profile",
		Args:              takes(1, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
		Example: exampleUser +
			"\n  brine users add monitor --role read-only --expires 90d --profile-out monitor.yaml",
	}
	var request bus.UserRequest
	addRuleFlags(cmd, &request)
	cmd.Flags().StringVar((*string)(&request.Role), "role", "",
		"give it this `role`: admin, read-only or restricted (default restricted)")
	path := profileOutFlag(cmd)
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		request.Name = args[0]
		user, err := withNewProfile(c, &request, *path, func(bus.Profile) (bus.User, error) {
			return c.AddUser(ctx, request)
		})
		if err != nil {
			return err
		}
		line := fmt.Sprintf("User %s is added. Hand %s over as you would a password.", user.Name, *path)
		return showLine(*format, user, line)
	})
	return cmd
}

// addRuleFlags adds those for all that can be edited later.
func addRuleFlags(cmd *cobra.Command, request *bus.UserRequest) {
	cmd.Flags().StringArrayVar(&request.Allow, "allow", nil,
		"let it use these functions on these minions, as `IDS:FUNCTIONS`; may repeat")
	cmd.Flags().StringArrayVar(&request.AllowRunbooks, "allow-runbook", nil,
		"let it run the runbooks that match this `glob`, as they are written; may repeat")
	cmd.Flags().Func("min-priority", "let it give no priority that is more urgent than `N`", func(text string) error {
		priority, err := parsePriority(text)
		request.MinPriority = &priority
		return err
	})
	cmd.Flags().Func("max-window", "let it run on at most `N` minions at once, such as 10 or 25% of a job's targets",
		parseInto(&request.MaxWindow))
	cmd.Flags().StringArrayVar(&request.AllowLocks, "allow-lock", nil,
		"let it take only the locks that match this `glob`; may repeat (default any)")
	cmd.Flags().Func("expires", "end its access at this `time`, such as 2027-06-30T00:00:00Z or 90d",
		parseInto(&request.Expires))
}

func usersList() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the users", Example: "  brine users list", Args: takes(0, 0)}
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, _ []string) error {
		users, err := c.Users(ctx)
		if err != nil {
			return err
		}
		return show(*format, users, userRows(users))
	})
	return cmd
}

func userRows(users []bus.User) [][]string {
	rows := [][]string{{"NAME", "ROLE", "EXPIRES", "ALLOW"}}
	if slices.ContainsFunc(users, func(u bus.User) bool { return len(u.Tokens) > 0 }) {
		rows[0] = append(rows[0], "TOKENS")
	}
	for _, u := range users {
		_, expires := moment(u.Expires)
		if u.Disabled {
			expires = "disabled"
		}
		var tokens []string
		for _, token := range u.Tokens {
			tokens = append(tokens, token.ID)
		}
		row := []string{u.Name, string(u.Role), expires, allowedTo(u), strings.Join(tokens, " ")}
		rows = append(rows, row[:len(rows[0])])
	}
	return rows
}

func allowedTo(u bus.User) string {
	allowed := slices.Clone(u.Allow)
	for _, glob := range u.AllowRunbooks {
		allowed = append(allowed, "runbook="+glob)
	}
	for _, glob := range u.AllowLocks {
		allowed = append(allowed, "lock="+glob)
	}
	if u.MinPriority != nil {
		allowed = append(allowed, fmt.Sprint("min-priority=", *u.MinPriority))
	}
	if u.MaxWindow != "" {
		allowed = append(allowed, "max-window="+string(u.MaxWindow))
	}
	if u.Person != nil {
		allowed = append(allowed, "sign-on="+strings.Join(u.Person.Groups, ","))
	}
	return strings.Join(allowed, " ")
}

func usersToken() *cobra.Command {
	cmd := command("token NAME", "Make a user a password for salt-api and the dashboard",
		"brine users token deploy --expires 90d", 1, 1)
	var request bus.APITokenRequest
	cmd.Flags().Func("expires", "end it at this `time`, such as 2027-06-30T00:00:00Z or 90d (default with its user)",
		parseInto(&request.Expires))
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		request.Name = args[0]
		token, err := c.NewAPIToken(ctx, request)
		if err != nil {
			return err
		}
		tell("This is shown only once. `brine users revoke %s %s` ends it.", request.Name, token.ID)
		if !token.Expires.IsZero() {
			tell("It ends by itself at %s.", render.When(token.Expires))
		}
		return showLine(*format, token, token.Token)
	})
	return cmd
}

func usersRevoke() *cobra.Command {
	cmd := command("revoke NAME [ID]", "End one of a user's tokens, or all its tokens, sessions and logins",
		"brine users revoke deploy 5f1c09be7a42", 1, 2)
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		request := bus.APITokenRevocation{Name: args[0]}
		what := "Every token, link and session of user " + args[0] + " has"
		if len(args) == 2 {
			request.ID = args[1]
			what = "The token and its sessions have"
			if request.ID == "" {
				return usage("the id is empty; give one from `brine users list`, or leave it out to end all")
			}
		}
		if err := c.RevokeAPITokens(ctx, request); err != nil {
			return err
		}
		tell("%s ended.", what)
		return nil
	})
	return cmd
}

// pinning completes a command that changes a minion's pinned grains by its words.
func pinning(cmd *cobra.Command, read func(r *bus.PinRequest, word string) error) *cobra.Command {
	cmd.Args = takes(2, math.MaxInt)
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	outFlag(cmd, "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		request := bus.PinRequest{ID: args[0], Pin: map[string]any{}}
		for _, word := range args[1:] {
			if err := read(&request, word); err != nil {
				return err
			}
		}
		pinned, err := c.Pin(ctx, request)
		if err != nil {
			return err
		}
		return render.JSON(os.Stdout, pinned)
	})
	return cmd
}

func minionsPin() *cobra.Command {
	return pinning(&cobra.Command{
		Use:     "pin ID GRAIN=VALUE...",
		Short:   "Set grains on the master, where they override the minion's claims",
		Example: "  brine minions pin db01 role=db rack=7\n  brine minions pin --file cmdb.csv --dry-run",
	}, func(r *bus.PinRequest, word string) error { return readPin(r.Pin, word) })
}

func readPin(into map[string]any, word string) error {
	name, value, _ := strings.Cut(word, "=")
	into[name] = document.Word(value)
	if value == "" {
		return usage("%.40q is not a grain and its value; write it like role=db", word)
	}
	return nil
}

func minionsUnpin() *cobra.Command {
	return pinning(&cobra.Command{
		Use:     "unpin ID GRAIN...",
		Short:   "Remove pinned grains",
		Example: "  brine minions unpin db01 rack",
	}, func(r *bus.PinRequest, word string) error {
		r.Unpin = append(r.Unpin, word)
		return nil
	})
}
