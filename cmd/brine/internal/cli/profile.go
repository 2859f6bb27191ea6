package cli

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/cmd/internal/daemon"
)

// findProfile reads the profile that is named, or else the first of the usual ones.
func findProfile(cmd *cobra.Command) (profile bus.Profile, path string, err error) {
	candidates := slices.Compact([]string{
		daemon.UserConfig("profile.yaml"), daemon.UserConfig("admin.yaml"),
		filepath.Join(cmp.Or(daemon.DataDir("master"), daemon.SystemDataDir+"/master"), "admin.yaml"),
		filepath.Join(daemon.SystemDataDir, "master", "admin.yaml"),
	})
	named := cmp.Or(cmd.Flag("profile").Value.String(), os.Getenv("BRINE_PROFILE"))
	if named != "" {
		candidates = []string{named}
	}
	for _, path = range candidates {
		profile, err = client.LoadProfile(path)
		switch {
		case errors.Is(err, fs.ErrNotExist) && named == "":
			continue
		case errors.Is(err, fs.ErrNotExist):
			return profile, path, usage("there is no profile %s; "+
				"name the admin.yaml in the master's data folder, or a copy of it", path)
		case errors.Is(err, fs.ErrPermission):
			return profile, path, exit(exitForbidden, "%v; run as its owner, or name your own copy with --profile", err)
		case err != nil:
			return profile, path, usage("%v", err)
		default:
			return profile, path, nil
		}
	}
	return profile, "", exit(exitUnavailable, "no master is known, as there is no profile in %s; start brine-master, "+
		"name its admin.yaml with --profile, or try `brine run --local 3 '*' test.ping`",
		strings.Join(slices.Compact(candidates), " or "))
}

func connect(cmd *cobra.Command) (*client.Client, error) {
	profile, _, err := findProfile(cmd)
	if err != nil {
		return nil, err
	}
	c, err := client.Dial(cmd.Context(), profile)
	if err == nil {
		c.Waiting = func(reason string) { tell("Waiting: %s", reason) }
	}
	return c, err
}

// A clientFunc is the work of a command that needs a master.
type clientFunc func(ctx context.Context, c *client.Client, args []string) error

// withClient returns a command's RunE, which connects for the length of run.
func withClient(run clientFunc) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := connect(cmd)
		if err != nil {
			return err
		}
		defer c.Close()
		return run(cmd.Context(), c, args)
	}
}
