package cli

import (
	"context"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
)

// A login is a way into the dashboard.
type login struct {
	Link    string   `json:"link"`
	Expires bus.Time `json:"expires"`
}

func uiCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ui",
		Short:   "Print a link that logs you in to the dashboard, once",
		Args:    takes(0, 0),
		Example: "  brine ui\n  brine ui --url http://localhost:8000    # through a tunnel",
	}
	base := cmd.Flags().String("url", "",
		"link to the master at this `URL` (default the leader's own, or another master's)")
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, _ []string) error {
		if *base != "" && !isWebURL(*base) {
			return usage("--url: %.80q is not a URL; write it like https://brine.example.com:8000", *base)
		}
		l, err := newLogin(ctx, c, *base)
		if err != nil {
			return err
		}
		tell("This link logs you in once, within %.0f minutes. Keep it to yourself.",
			time.Until(l.Expires.Time).Minutes())
		return showLine(*format, l, l.Link)
	})
	return cmd
}

func isWebURL(text string) bool {
	parsed, err := url.Parse(text)
	return err == nil && parsed.Host != "" && (parsed.Scheme == "http" || parsed.Scheme == "https")
}

func newLogin(ctx context.Context, c *client.Client, base string) (l login, err error) {
	if base == "" {
		status, err := c.Status(ctx)
		if err != nil {
			return l, err
		}
		for _, m := range status.Masters {
			if (m.Up || m.Name == status.Leader) && m.URL != "" && (base == "" || m.Name == status.Leader) {
				base = m.URL
			}
		}
	}
	if base == "" {
		return l, exit(exitUnavailable,
			"no master serves the dashboard; start one with --http, like `brine-master --http 127.0.0.1:8000`")
	}
	l.Link, l.Expires.Time, err = c.NewLink(ctx, base)
	return l, err
}
