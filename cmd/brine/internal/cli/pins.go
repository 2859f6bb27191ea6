package cli

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/cmd/brine/internal/render"
)

// A filePinner is `minions pin --file`.
type filePinner struct {
	path, idColumn      string
	skipUnknown, dryRun bool
}

// addPinFile lets the command that pins one minion's grains take a file in place of its words.
func addPinFile(cmd *cobra.Command) *cobra.Command {
	var p filePinner
	cmd.Flags().StringVarP(&p.path, "file", "f", "", "pin the grains of many minions from this CSV or YAML `file`")
	cmd.Flags().StringVar(&p.idColumn, "id-column", "", "take the file's ids from this `column`")
	cmd.Flags().BoolVar(&p.skipUnknown, "skip-unknown", false, "pass over the file's ids for which no key is accepted")
	cmd.Flags().BoolVar(&p.dryRun, "dry-run", false, "show what the file would change, and change nothing")
	cmd.Flag("out").Usage = "show it in this `format`: json (default json, and text for a file)"
	takesWords, pinWords := cmd.Args, cmd.RunE
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch {
		case cmd.Flags().Changed("file"):
			return takes(0, 0)(cmd, args)
		case p != filePinner{}:
			return usage("--id-column, --skip-unknown and --dry-run are for a file; add --file")
		default:
			return takesWords(cmd, args)
		}
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !cmd.Flags().Changed("file") {
			return pinWords(cmd, args)
		}
		file, err := readBatchFile(p.path)
		if err != nil {
			return err
		}
		pins, err := readPins(file.path, file.data, p.idColumn)
		if err != nil {
			return usage("%v", err)
		}
		return withClient(func(ctx context.Context, c *client.Client, _ []string) error {
			if cmd.Flags().Changed("out") {
				return p.pin(ctx, c, pins, "json")
			}
			return p.pin(ctx, c, pins, "text")
		})(cmd, args)
	}
	return cmd
}

// A pinOutcome is what a file has changed, or would.
type pinOutcome struct {
	// Changed has only the grains that differ.
	Changed   []bus.PinRequest `json:"changed"`
	Unchanged int              `json:"unchanged"`
	Unknown   []string         `json:"unknown"`
}

func (p filePinner) pin(ctx context.Context, c *client.Client, pins []bus.PinRequest, format string) error {
	minions, err := c.Minions(ctx, bus.MinionsRequest{Grains: true})
	if err != nil {
		return err
	}
	outcome := comparePins(pins, minions.Items)
	if len(outcome.Unknown) == len(pins) || len(outcome.Unknown) > 0 && !p.skipUnknown {
		return exit(exitNoMatch, "no key is accepted for %s, so nothing is pinned; "+
			"check --id-column, or pass over some with --skip-unknown", target.Names(outcome.Unknown))
	}
	if len(outcome.Unknown) > 0 {
		tell("Notice: passed over, as no key is accepted for them: %s", target.Names(outcome.Unknown))
	}
	verb := "would change"
	if !p.dryRun {
		verb = "changed"
		if err := sendPins(ctx, c, outcome.Changed); err != nil {
			return err
		}
	}
	var rows [][]string
	for _, pin := range outcome.Changed {
		rows = append(rows, []string{pin.ID + ": " + describePin(pin)})
	}
	changed := render.Count(len(outcome.Changed), "minion")
	summary := fmt.Sprintf("%s %s, %d unchanged.", changed, verb, outcome.Unchanged)
	return show(format, outcome, append(rows, []string{summary}))
}

func comparePins(pins []bus.PinRequest, minions []bus.Minion) pinOutcome {
	byID := map[string]bus.Minion{}
	for _, m := range minions {
		byID[m.ID] = m
	}
	outcome := pinOutcome{Changed: []bus.PinRequest{}, Unknown: []string{}}
	for _, pin := range pins {
		m, known := byID[pin.ID]
		var grains map[string]any
		_ = bus.Decode(m.Grains, &grains) // It may have none.
		maps.DeleteFunc(pin.Pin, func(name string, value any) bool {
			return slices.Contains(m.Pinned, name) && reflect.DeepEqual(grains[name], value)
		})
		pin.Unpin = slices.DeleteFunc(pin.Unpin, func(name string) bool { return !slices.Contains(m.Pinned, name) })
		switch {
		case !known:
			outcome.Unknown = append(outcome.Unknown, pin.ID)
		case len(pin.Pin)+len(pin.Unpin) == 0:
			outcome.Unchanged++
		default:
			outcome.Changed = append(outcome.Changed, pin)
		}
	}
	return outcome
}

func describePin(pin bus.PinRequest) string {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(pin.Pin)) {
		value, _ := bus.Encode(pin.Pin[name]) // It was decoded from a document.
		words = append(words, fmt.Sprintf("%s=%s", name, value))
	}
	for _, name := range pin.Unpin {
		words = append(words, "unpin "+name)
	}
	return strings.Join(words, ", ")
}

// sendPins makes as few requests as it can, each of which is all or nothing.
func sendPins(ctx context.Context, c *client.Client, pins []bus.PinRequest) error {
	const mostMinions = 1000
	for done := 0; done < len(pins); {
		count, size := 0, 0
		for ; done+count < len(pins) && count < mostMinions && size < bus.MaxRequest/2; count++ {
			encoded, _ := bus.Encode(pins[done+count])
			size += len(encoded)
		}
		if _, err := c.PinMany(ctx, bus.PinsRequest{Minions: pins[done : done+count]}); err != nil {
			return fmt.Errorf("%d of %d minions are pinned, so repeat the command: %w", done, len(pins), err)
		}
		done += count
	}
	return nil
}
