package cli

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/cmd/brine/internal/render"
)

func keysCommand() *cobra.Command {
	return group("keys", "Decide which minions belong to the fleet", "  brine keys list\n  brine keys accept 'web*'",
		keysList(),
		keysChange("accept", "Accept pending keys", (*client.Client).AcceptKeys),
		keysChange("reject", "Reject pending keys", (*client.Client).RejectKeys),
		keysChange("delete", "Forget keys, and cut their minions off at once", (*client.Client).DeleteKeys),
		keysReplace(), keysToken(), keysRevoke())
}

// keyGroups are salt-key's headings, and its names for them in JSON.
var keyGroups = []struct {
	state         bus.KeyState
	heading, name string
}{
	{bus.KeyAccepted, "Accepted Keys:", "minions"},
	{bus.KeyDenied, "Denied Keys:", "minions_denied"},
	{bus.KeyPending, "Unaccepted Keys:", "minions_pre"},
	{bus.KeyRejected, "Rejected Keys:", "minions_rejected"},
}

func keysList() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list [GLOB]",
		Short:   "List keys with their fingerprints",
		Args:    takes(0, 1),
		Long:    "List keys with their fingerprints. A denied key asked for an id that another key has.",
		Example: "  brine keys list\n  brine keys list 'web*' --out json --fingerprints",
	}
	format := outFlag(cmd, "text", "json")
	detailed := cmd.Flags().BoolP("fingerprints", "F", false, "in JSON, list whole keys in place of ids by state")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		keys, err := c.Keys(ctx, bus.KeysRequest{Match: strings.Join(args, "")})
		if err != nil {
			return err
		}
		var rows [][]string
		ids := map[string][]string{}
		for _, g := range keyGroups {
			rows = append(rows, []string{g.heading})
			ids[g.name] = []string{}
			for _, key := range keys {
				if key.State == g.state {
					rows = append(rows, []string{key.ID, key.Fingerprint})
					ids[g.name] = append(ids[g.name], key.ID)
				}
			}
		}
		if *detailed {
			return show(*format, keys, rows)
		}
		return show(*format, ids, rows)
	})
	return cmd
}

type keysVerb func(*client.Client, context.Context, bus.KeysRequest) ([]bus.Key, error)

func keysChange(verb, short string, change keysVerb) *cobra.Command {
	cmd := &cobra.Command{
		Use:               verb + " GLOB...",
		Short:             short,
		Args:              takes(1, 100_000),
		ValidArgsFunction: cobra.NoFileCompletions,
		Example: "  brine keys " + verb + " 'web*'\n" +
			"  brine keys " + verb + " web01 --fingerprint SHA256:...",
	}
	format := outFlag(cmd, "text", "json")
	fingerprint := cmd.Flags().String("fingerprint", "", "only the key with this `fingerprint`")
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask, even on a terminal, before acting on a glob")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, globs []string) (err error) {
		var requests []bus.KeysRequest
		for _, glob := range globs {
			requests = append(requests, bus.KeysRequest{Match: glob, Fingerprint: *fingerprint})
		}
		if !*yes && render.IsTerminal(os.Stdin) && strings.ContainsAny(strings.Join(globs, ""), "*?[") {
			requests, err = confirm(ctx, c, verb, requests)
			if err != nil {
				return err
			}
		}
		changed, err := collectKeys(ctx, c, change, requests)
		if err := show(*format, changed, keyRows(changed)); err != nil {
			return err
		}
		if err == nil && len(changed) == 0 {
			err = exit(exitNoMatch, "nothing to %s matches %s; `brine keys list` shows the keys and their states",
				verb, strings.Join(globs, " "))
		}
		return err
	})
	return cmd
}

func collectKeys(ctx context.Context, c *client.Client, verb keysVerb, requests []bus.KeysRequest) ([]bus.Key, error) {
	all := []bus.Key{}
	for _, request := range requests {
		keys, err := verb(c, ctx, request)
		all = append(all, keys...)
		if err != nil {
			return all, err
		}
	}
	return all, nil
}

func keyRows(keys []bus.Key) (rows [][]string) {
	for _, key := range keys {
		rows = append(rows, []string{key.ID, string(key.State), key.Fingerprint})
	}
	return rows
}

// confirm shows the keys that would change, and returns requests for exactly
// those, so that a key which arrives meanwhile is not taken along.
func confirm(
	ctx context.Context, c *client.Client, verb string, requests []bus.KeysRequest,
) (exact []bus.KeysRequest, err error) {
	keys, err := collectKeys(ctx, c, (*client.Client).Keys, requests)
	keys = slices.DeleteFunc(keys, func(key bus.Key) bool { return verb != "delete" && key.State != bus.KeyPending })
	if err != nil || len(keys) == 0 {
		return nil, err
	}
	if err := render.Table(os.Stderr, keyRows(keys)); err != nil {
		return nil, err
	}
	if err := ask("Really %s these (%d)?", verb, len(keys)); err != nil {
		return nil, err
	}
	for _, key := range keys {
		exact = append(exact, bus.KeysRequest{Match: key.ID, Fingerprint: key.Fingerprint})
	}
	return exact, nil
}

func keysReplace() *cobra.Command {
	cmd := command("replace ID", "Give an id the key of the new installation that asks for it",
		"brine keys replace web01 --fingerprint SHA256:...", 1, 1)
	format := outFlag(cmd, "text", "json")
	fingerprint := cmd.Flags().String("fingerprint", "", "only the key with this `fingerprint`, from the minion's log")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		key, err := c.ReplaceKey(ctx, bus.ReplaceRequest{ID: args[0], Fingerprint: *fingerprint})
		if err != nil {
			return err
		}
		return show(*format, key, keyRows([]bus.Key{key}))
	})
	return cmd
}

// parseLength reads a time for which zero would mean no limit at all.
func parseLength(into *batch.Duration) func(string) error {
	return func(text string) error {
		if err := into.UnmarshalText([]byte(text)); err != nil || *into > 0 {
			return err
		}
		return errors.New("it must be longer than 0; write one like 30m")
	}
}

// deleteUnseen has the master check again that each minion is still away.
func deleteUnseen(
	ctx context.Context, c *client.Client, minions []bus.Minion, notSeen batch.Duration, format string,
) error {
	var requests []bus.KeysRequest
	for _, m := range minions {
		requests = append(requests, bus.KeysRequest{Match: m.ID, NotSeen: notSeen})
	}
	deleted, err := collectKeys(ctx, c, (*client.Client).DeleteKeys, requests)
	return errors.Join(err, show(format, deleted, keyRows(deleted)))
}

func keysToken() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Make a token with which minions join unattended",
		Args:  takes(0, 0),
		Example: "  brine keys token --ttl 30m --uses 50\n" +
			"  brine keys token --ttl 90d --uses 10000 --id 'web-*' --pin role=web --ephemeral 30m",
	}
	format := outFlag(cmd, "text", "json")
	var request bus.TokenRequest
	terms := bus.TokenTerms{Pin: map[string]any{}}
	cmd.Flags().Func("ttl", "let it expire after this `time` (default 1h)", parseLength(&request.TTL))
	cmd.Flags().Func("uses", "let `N` minions join with it (default 1)", parseInto(&request.Uses))
	cmd.Flags().Func("id", "let only ids that match this `glob` join with it", func(glob string) error {
		terms.ID = glob
		if glob == "" {
			return errors.New("it is empty; write one like 'web-*'")
		}
		return nil
	})
	cmd.Flags().Func("pin", "pin `GRAIN=VALUE` for each minion that joins; may repeat", func(word string) error {
		return readPin(terms.Pin, word)
	})
	cmd.Flags().Func("site", "let it work only through the relays of this `site`", func(name string) error {
		terms.Site = name
		if name == "" {
			return errors.New("it is empty; `brine sites list` shows the names")
		}
		return nil
	})
	cmd.Flags().Func("ephemeral", "delete the key of such a minion once it has been away for this `time`",
		parseLength(&terms.Ephemeral))
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, _ []string) error {
		if terms.ID != "" || len(terms.Pin) > 0 || terms.Ephemeral > 0 || terms.Site != "" {
			request.Terms = &terms
		}
		token, err := c.NewToken(ctx, request)
		if err != nil {
			return err
		}
		defer tell("Give it to brine-minion as --token or BRINE_TOKEN. Uses: %d. Expires: %s.",
			token.Uses, render.When(token.Expires))
		return showLine(*format, token, token.Token)
	})
	return cmd
}

func keysRevoke() *cobra.Command {
	return &cobra.Command{
		Use:     "revoke TOKEN",
		Short:   "End a join token; minions that have joined with it stay",
		Args:    takes(1, 1),
		Example: `  brine keys revoke "$TOKEN"`,
		RunE: withClient(func(ctx context.Context, c *client.Client, args []string) error {
			return c.RevokeToken(ctx, args[0])
		}),
	}
}
