package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/google/renameio/v2"
	"github.com/nats-io/nkeys"
	"github.com/spf13/cobra"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/cmd/brine/internal/render"
	"github.com/brine/brine/cmd/brine/internal/signon"
	"github.com/brine/brine/cmd/internal/daemon"
)

// loginTime is how long a person has at the provider.
const loginTime = 15 * time.Minute

type loggedIn struct {
	User    string   `json:"user"`
	Role    bus.Role `json:"role"`
	Expires bus.Time `json:"expires"`
	Profile string   `json:"profile"`
}

func loginCommand() *cobra.Command {
	cmd := command("login [URL]", "Log in by single sign-on, and get a profile that lasts some hours",
		"brine login https://brine.example.com\n  brine login    # where you last did", 0, 1)
	device := cmd.Flags().Bool("device", false,
		"show a code to enter in a browser elsewhere (default over ssh, and where there is no display)")
	fingerprint := cmd.Flags().String("master-fingerprint", "",
		"trust the master's own certificate, if its CA has this `fingerprint`")
	proxy := cmd.Flags().String("proxy", "",
		"reach the masters through the HTTP proxy at this `URL` (default as last time)")
	format := outFlag(cmd, "text", "json")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		path, earlier, err := findLogin(cmd)
		if err != nil {
			return err
		}
		if len(args) == 0 && earlier.LoginURL == "" {
			return usage("no master is known; give its URL, like `brine login https://brine.example.com`")
		}
		if cmd.Flags().Changed("proxy") {
			earlier.Proxy = *proxy
		}
		master, err := signon.NewMaster(append(args, earlier.LoginURL)[0], *fingerprint, earlier)
		if err != nil {
			return err
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return usage("%v; name a file that you can write with --profile", err)
		}
		if !cmd.Flags().Changed("device") {
			*device = !signon.HasBrowser()
		}
		result, err := logIn(cmd.Context(), master, *device)
		if err != nil {
			return err
		}
		if err := saveLogin(cmd.Context(), path, result); err != nil {
			return err
		}
		done := loggedIn{result.Profile.User, result.Role, result.Expires, path}
		line := fmt.Sprintf("You are logged in as %s (%s) until %s.", done.User, done.Role, render.When(done.Expires))
		return showLine(*format, done, line)
	}
	return cmd
}

// findLogin returns where a login is kept, and any that is there. It refuses any other file, which may have the only
// copy of a key.
func findLogin(cmd *cobra.Command) (path string, profile bus.Profile, err error) {
	path = cmp.Or(namedProfile(cmd), daemon.UserConfig("profile.yaml"))
	if path == "" {
		return path, profile, usage("you have no home folder; name a file for the login with --profile")
	}
	profile, err = client.LoadProfile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return path, profile, nil
	case err != nil:
		return path, profile, usage("%v; remove the file, or name another with --profile", err)
	case profile.LoginURL == "":
		const text = "%s is the profile of the local user %s, and no login; move it, or name another with --profile"
		return path, profile, usage(text, path, profile.User)
	default:
		return path, profile, nil
	}
}

func logIn(ctx context.Context, master *signon.Master, device bool) (bus.SignOnResult, error) {
	key, err := nkeys.CreateUser()
	if err != nil {
		return bus.SignOnResult{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, loginTime)
	defer cancel()
	ask := master.LogInByBrowser
	if device {
		ask = master.LogInByDevice
	}
	result, err := ask(ctx, key, tell)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return result, exit(exitForbidden, "nobody has logged in for %.0f minutes; try again", loginTime.Minutes())
	}
	return result, err
}

// saveLogin succeeds only if the profile works.
func saveLogin(ctx context.Context, path string, result bus.SignOnResult) error {
	comment := fmt.Sprintf("Whoever holds this file can act as the user that it names, until %s.",
		result.Expires.UTC().Format(time.RFC3339))
	if err := renameio.WriteFile(path, result.Profile.YAML(comment), 0o600,
		renameio.WithStaticPermissions(0o600), renameio.WithTempDir(filepath.Dir(path))); err != nil {
		return usage("%v; name a file that you can write with --profile", err)
	}
	// A master may learn of the key a moment after the leader.
	tries := backoff.WithContext(backoff.WithMaxRetries(backoff.NewConstantBackOff(time.Second/2), 4), ctx)
	c, err := backoff.RetryWithData(func() (*client.Client, error) { return client.Dial(ctx, result.Profile) }, tries)
	if err != nil {
		return fmt.Errorf("the login is stored in %s, but does not work from here: %w", path, err)
	}
	c.Close()
	return nil
}

func logoutCommand() *cobra.Command {
	cmd := command("logout", "End your login, and remove its profile; your jobs go on", "brine logout", 0, 0)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		path, profile, err := findLogin(cmd)
		if err != nil {
			return err
		}
		if profile.LoginURL == "" {
			tell("You are not logged in: there is no %s.", path)
			return nil
		}
		master, err := signon.NewMaster(profile.LoginURL, "", profile)
		if err == nil {
			err = master.LogOut(cmd.Context(), profile)
		}
		if err != nil {
			return fmt.Errorf("you are still logged in, and %s is kept: %w", path, err)
		}
		if err := os.Remove(path); err != nil {
			return usage("the login has ended, but %v; remove the file yourself", err)
		}
		tell("The login of %s has ended.", profile.User)
		return nil
	}
	return cmd
}
