package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/cmd/brine/internal/render"
)

const exampleData = "brine data show web01"

func dataCommand() *cobra.Command {
	return group("data", "Show the values that the catalog has for a minion", "  "+exampleData, dataShow())
}

func dataShow() *cobra.Command {
	cmd := command("show ID", "Show a minion's data, and the document that each value comes from", exampleData, 1, 1)
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		data, err := c.Data(ctx, args[0])
		if err != nil {
			return err
		}
		if len(data.Sources) == 0 {
			return showLine(*format, data, "No document of the kind data has a value for "+data.ID+".")
		}
		rows := [][]string{{"KEY", "VALUE", "FROM", "OVERRIDES"}}
		for _, source := range data.Sources {
			var value any = data.Values
			for _, key := range source.Key {
				inner, _ := value.(map[string]any)
				value = inner[key]
			}
			text, _ := bus.Encode(value) // It was decoded from JSON.
			key := strings.Join(source.Key, ".")
			overrides := strings.Join(source.Overrides, ",")
			rows = append(rows, []string{key, render.Shorten(string(text), 80), source.Document, overrides})
		}
		return show(*format, data, rows)
	})
	return cmd
}
