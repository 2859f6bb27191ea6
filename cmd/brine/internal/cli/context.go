package cli

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/cmd/brine/internal/render"
	"github.com/brine/brine/cmd/internal/daemon"
)

// natsContext is a context file of the nats CLI.
type natsContext struct {
	Description string `json:"description"`
	URL         string `json:"url"`
	NKey        string `json:"nkey"`
	CA          string `json:"ca"`
	InboxPrefix string `json:"inbox_prefix"`
}

func contextCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "context",
		Short: "Print a context file for the stock nats CLI",
		Args:  takes(0, 0),
		Long: `Print a context file for the stock nats CLI. That reads a key and a CA only from
files, so the profile's are first copied to a folder.`,
		Example: `  brine context > ~/.config/nats/context/brine.json
  nats --context brine request brine.api.admin.run '{"tgt": "*", "fun": "test.ping"}'`,
	}
	outFlag(cmd, "json")
	dir := cmd.Flags().String("dir", "", "put the key and the CA in this `folder` (default one in your config folder)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		profile, path, err := findProfile(cmd)
		if err != nil {
			return err
		}
		folder, err := filepath.Abs(cmp.Or(*dir, daemon.UserConfig("nats"), filepath.Dir(path)))
		addresses, _ := bus.DialAddresses(profile.Masters) // The profile has been checked.
		addresses = slices.DeleteFunc(addresses, bus.IsTunnel)
		if len(addresses) == 0 || profile.Proxy != "" {
			return usage("the nats CLI can use neither a proxy nor a wss:// address; use a profile with HOST:PORT")
		}
		fingerprint := strings.TrimPrefix(bus.Fingerprint([]byte(profile.CA)), "SHA256:")
		name := filepath.Join(folder, profile.User+"-"+fingerprint[:12])
		context := natsContext{
			Description: "Brine, as " + profile.User,
			URL:         "tls://" + strings.Join(addresses, ",tls://"),
			NKey:        name + ".nk",
			CA:          name + ".crt",
			InboxPrefix: bus.InboxPrefix(profile.User),
		}
		err = cmp.Or(err, os.MkdirAll(folder, 0o700))
		if err == nil {
			err = errors.Join(
				renameio.WriteFile(context.NKey, []byte(profile.Key), 0o600),
				renameio.WriteFile(context.CA, []byte(profile.CA), 0o600))
		}
		if err != nil {
			return usage("%v; name a folder that you can write with --dir", err)
		}
		return render.JSON(os.Stdout, context)
	}
	return cmd
}
