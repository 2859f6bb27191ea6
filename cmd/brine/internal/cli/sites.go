package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/orchestrator/relay"
)

const exampleSite = "brine sites add east --id 'east-*' --site-out east.yaml"

func sitesCommand() *cobra.Command {
	return group("sites", "Let minions come through relays", "  "+exampleSite+"\n  brine sites list",
		sitesAdd(), sitesList(), sitesRemove())
}

func sitesAdd() *cobra.Command {
	cmd := command("add NAME --id GLOB --site-out FILE", "Add a site, and write the file for its relays",
		exampleSite, 1, 1)
	ids := cmd.Flags().String("id", "", "let only ids that match this `glob` join there")
	path := cmd.Flags().String("site-out", "", "write the site's keys to this new `file`")
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		if *path == "" {
			return usage("the site's keys are made here, and kept nowhere else; name a file for them with --site-out")
		}
		masters, err := c.NewProfile(new(bus.UserRequest))
		if err != nil {
			return err
		}
		file, request, err := relay.NewSite(args[0], *ids, masters)
		if err != nil {
			return err
		}
		if err := createPrivate(*path, file); err != nil {
			return usage("--site-out: %v; name a new file in a folder that you can write", err)
		}
		site, err := c.AddSite(ctx, request)
		if err != nil && exitCode(err) != exitLostContact {
			err = errors.Join(err, os.Remove(*path))
		}
		if err != nil {
			return err
		}
		const text = "Site %s is added. Give %s to its relays as you would a root password. They will dial %s."
		return showLine(*format, site, fmt.Sprintf(text, site.Name, *path, strings.Join(masters.Masters, ", ")))
	})
	return cmd
}

func sitesList() *cobra.Command {
	cmd := command("list", "List the sites and their relays", "brine sites list", 0, 0)
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, _ []string) error {
		sites, err := c.Sites(ctx)
		if err != nil {
			return err
		}
		rows := [][]string{{"NAME", "IDS", "MINIONS", "RELAYS"}}
		for _, s := range sites {
			minions := fmt.Sprintf("%d up, %d down", s.MinionsUp, s.MinionsDown)
			rows = append(rows, []string{s.Name, s.ID, minions, relaysOf(s)})
		}
		return show(*format, sites, rows)
	})
	return cmd
}

func relaysOf(site bus.Site) string {
	var states []string
	for _, r := range site.Relays {
		state := " down"
		if r.Up {
			state = " up"
		}
		states = append(states, r.Name+state)
	}
	switch {
	case states == nil:
		return "none has connected yet"
	case site.Unreachable:
		return "unreachable: " + strings.Join(states, ", ")
	default:
		return strings.Join(states, ", ")
	}
}

func sitesRemove() *cobra.Command {
	cmd := command("remove NAME[/RELAY]", "Cut a site's relays off and end its tokens, or forget one retired relay",
		"brine sites remove east\n  brine sites remove east/old-relay", 1, 1)
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		site, err := c.RemoveSite(ctx, args[0])
		if err != nil {
			return err
		}
		if strings.Contains(args[0], "/") {
			return showLine(*format, site, "The relay is forgotten. Its site's file still works.")
		}
		tell("Take a new backup, since an older one would bring the site back.")
		const text = "Site %s is removed. Its minions keep their keys; `brine minions -G site:%[1]s` lists them."
		return showLine(*format, site, fmt.Sprintf(text, site.Name))
	})
	return cmd
}
