package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/cmd/internal/daemon"
)

func namedProfile(cmd *cobra.Command) string {
	return cmp.Or(cmd.Flag("profile").Value.String(), os.Getenv("BRINE_PROFILE"))
}

// findProfile reads the profile that is named, or else the first of the usual ones.
func findProfile(cmd *cobra.Command) (profile bus.Profile, path string, err error) {
	candidates := slices.Compact([]string{
		daemon.UserConfig("profile.yaml"), daemon.UserConfig("admin.yaml"),
		filepath.Join(cmp.Or(daemon.DataDir("master"), daemon.SystemDataDir+"/master"), "admin.yaml"),
		filepath.Join(daemon.SystemDataDir, "master", "admin.yaml"),
	})
	named := namedProfile(cmd)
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
				"name the admin.yaml in the master's data folder, or a copy of it, or run `brine login URL`", path)
		case errors.Is(err, fs.ErrPermission):
			return profile, path, exit(exitForbidden, "%v; run as its owner, or name your own copy with --profile", err)
		case err != nil:
			return profile, path, usage("%v", err)
		default:
			return profile, path, nil
		}
	}
	return profile, "", exit(exitUnavailable, "no master is known, as there is no profile in %s; start brine-master, "+
		"name its admin.yaml with --profile, run `brine login URL`, or try `brine run --local 3 '*' test.ping`",
		strings.Join(slices.Compact(candidates), " or "))
}

func connect(cmd *cobra.Command) (*client.Client, error) {
	profile, path, err := findProfile(cmd)
	if err != nil {
		return nil, err
	}
	c, err := client.Dial(cmd.Context(), profile)
	if err != nil {
		return nil, err
	}
	c.Waiting = func(reason string) { tell("Waiting: %s", reason) }
	keepCA(cmd.Context(), c, path)
	return c, nil
}

// keepCA keeps the profile in a file good while the masters' CA is replaced.
func keepCA(ctx context.Context, c *client.Client, path string) {
	if err := c.KeepCA(ctx, func(ca string) error { return saveCA(path, ca) }); err != nil {
		tell("Notice: the masters' CA is being replaced, and %s cannot be brought up to date (%v); "+
			"run any command with a copy that you can write, and use that from then on", path, err)
	}
}

// saveCA keeps the rest of a profile, its leading comment, and its file's owner and mode.
func saveCA(path, ca string) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	profile, err := client.LoadProfile(path)
	if err != nil || profile.CA == ca {
		return err
	}
	profile.CA = ca
	old, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var comment []byte
	for line := range bytes.Lines(old) {
		if !bytes.HasPrefix(line, []byte("#")) {
			break
		}
		comment = append(comment, line...)
	}
	return rewrite(path, append(comment, profile.YAML("")...))
}

func rewrite(path string, data []byte) error {
	var info unix.Stat_t
	if err := unix.Stat(path, &info); err != nil {
		return err
	}
	file, err := renameio.NewPendingFile(path, renameio.WithPermissions(0o600), renameio.WithExistingPermissions(),
		renameio.WithTempDir(filepath.Dir(path)))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	_, err = file.Write(data)
	if err := cmp.Or(err, file.Chown(int(info.Uid), int(info.Gid))); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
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
