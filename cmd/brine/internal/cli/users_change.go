package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
)

// clearable has the field of each flag that --clear may name.
var clearable = map[string]string{
	"allow": "allow", "allow-runbook": "allow_runbooks", "allow-lock": "allow_locks",
	"min-priority": "min_priority", "max-window": "max_window", "expires": "expires",
}

func usersEdit() *cobra.Command {
	cmd := command("edit NAME", "Change a user's rules, bounds or expiry, and keep its key",
		"brine users edit deploy --allow 'web*:service.*' --allow 'db*:test.*' --clear expires", 1, 1)
	cmd.Long = cmd.Short + ".\nA flag replaces all that the user had under that flag. The rest stays."
	var given bus.UserRequest
	addRuleFlags(cmd, &given)
	var cleared []string
	cmd.Flags().Func("clear", "take away what the user has under this `flag`; may repeat", func(flag string) error {
		field := clearable[strings.TrimPrefix(flag, "--")]
		if field == "" {
			return errors.New("write allow, allow-runbook, allow-lock, min-priority, max-window or expires")
		}
		cleared = append(cleared, field)
		return nil
	})
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		if cleared == nil && reflect.ValueOf(given).IsZero() {
			return usage("nothing is to be changed; give a flag, such as --allow")
		}
		user, err := c.EditUser(ctx, bus.EditRequest{
			Name:          args[0],
			Allow:         given.Allow,
			AllowRunbooks: given.AllowRunbooks,
			Expires:       given.Expires,
			Bounds:        given.Bounds,
			Clear:         cleared,
		})
		if err != nil {
			return err
		}
		return show(*format, user, userRows([]bus.User{user}))
	})
	return cmd
}

func usersRotate() *cobra.Command {
	cmd := command("rotate NAME --profile-out FILE", "Give a user a new key, and end its old key and its tokens",
		"brine users rotate deploy --profile-out deploy-2.yaml", 1, 1)
	path := profileOutFlag(cmd)
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		users, err := c.Users(ctx)
		if err != nil {
			return err
		}
		request := bus.UserRequest{Name: args[0]}
		i := slices.IndexFunc(users, func(u bus.User) bool { return u.Name == request.Name })
		if i < 0 {
			return usage("there is no user %.80q; `brine users list` shows them", request.Name)
		}
		request.Role = users[i].Role
		user, err := withNewProfile(c, &request, *path, func(profile bus.Profile) (bus.User, error) {
			return c.RotateUser(ctx, profile)
		})
		if err != nil {
			return err
		}
		const text = "User %s has a new key, in %s. Its old key, its tokens and its sessions have ended."
		return showLine(*format, user, fmt.Sprintf(text, user.Name, *path))
	})
	return cmd
}

func profileOutFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("profile-out", "", "write its profile, which holds its key, to this new `file`")
}

// withNewProfile writes a profile before the master is given its key, so that no user is left without one.
func withNewProfile(
	c *client.Client, request *bus.UserRequest, path string, give func(bus.Profile) (bus.User, error),
) (bus.User, error) {
	if path == "" {
		const text = "the user's key is made here, and kept nowhere else; name a file for it with --profile-out"
		return bus.User{}, usage(text)
	}
	profile, err := c.NewProfile(request)
	if err != nil {
		return bus.User{}, err
	}
	text := profile.YAML("Whoever holds this file can act as the user that it names.")
	if err := createPrivate(path, text); err != nil {
		return bus.User{}, usage("--profile-out: %v; name a new file in a folder that you can write", err)
	}
	user, err := give(profile)
	if err != nil && exitCode(err) != exitLostContact {
		err = errors.Join(err, os.Remove(path))
	}
	return user, err
}

// createPrivate refuses a file that exists, since that may hold the only copy of another key.
func createPrivate(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Sync(), file.Close())
}

type userVerb func(*client.Client, context.Context, string) (bus.User, error)

// userCommand acts on one user. Its text for people takes the user's name.
func userCommand(verb, short, text string, change userVerb) *cobra.Command {
	cmd := command(verb+" NAME", short, "brine users "+verb+" deploy", 1, 1)
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		user, err := change(c, ctx, args[0])
		if err != nil {
			return err
		}
		if verb == "remove" && user.Person != nil {
			tell("Notice: %s comes by single sign-on, and can log in anew while the provider lets it; "+
				"`brine users disable` would keep it out", user.Name)
		}
		return showLine(*format, user, fmt.Sprintf(text, user.Name))
	})
	return cmd
}

func usersRemove() *cobra.Command {
	const text = "User %s is removed. Its batches go on; `brine jobs list --user %[1]s` shows them."
	return userCommand("remove", "Remove a user, and cut its connections", text, (*client.Client).RemoveUser)
}

func usersDisable() *cobra.Command {
	const text = "User %s is disabled, and its jobs are canceled. Minions that have begun finish their calls."
	return userCommand("disable", "Shut a user out, and cancel its jobs", text, (*client.Client).DisableUser)
}

func usersEnable() *cobra.Command {
	const text = "User %s is enabled, with the key and the tokens that it has."
	return userCommand("enable", "Let a disabled user in again", text, (*client.Client).EnableUser)
}
