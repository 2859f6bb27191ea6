package cli

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/cmd/brine/internal/render"
	"github.com/brine/brine/cmd/internal/daemon"
)

// A field is a column of `jobs list`: a value for programs, and text for people.
type field struct {
	name string
	of   func(bus.Record) (value any, text string)
}

func plain[T any](value T) (any, string) { return value, fmt.Sprint(value) }

func short(text string, most int) (any, string) { return text, render.Shorten(text, most) }

func moment(t bus.Time) (any, string) {
	if t.IsZero() {
		return nil, "-"
	}
	return t, render.When(t)
}

var jobFields = []field{
	{"jid", func(r bus.Record) (any, string) { return plain(r.JID) }},
	{"received", func(r bus.Record) (any, string) { return moment(r.Received) }},
	{"started", func(r bus.Record) (any, string) { return moment(r.Started) }},
	{"ended", func(r bus.Record) (any, string) { return moment(r.Ended) }},
	{"status", func(r bus.Record) (any, string) { return plain(r.Status) }},
	{"reason", func(r bus.Record) (any, string) { return plain(r.Reason) }},
	{"reason_code", func(r bus.Record) (any, string) { return plain(string(r.ReasonCode)) }},
	{"user", func(r bus.Record) (any, string) { return plain(r.User) }},
	{"priority", func(r bus.Record) (any, string) { return plain(r.Priority) }},
	{"locks", func(r bus.Record) (any, string) {
		return append([]batch.Lock{}, r.Spec.Locks...), joinLocks(r.Spec.Locks)
	}},
	{"tgt", func(r bus.Record) (any, string) { return r.Spec.Target, render.Shorten(r.Spec.Target.String(), 24) }},
	{"fun", func(r bus.Record) (any, string) { return short(r.What(), 40) }},
	{"call", func(r bus.Record) (any, string) { return short(render.Work(&r), 40) }},
	{"counts", func(r bus.Record) (any, string) { return plain(r.Counts) }},
	{"window", func(r bus.Record) (any, string) { return plain(r.Window) }},
	{"parent", func(r bus.Record) (any, string) { return plain(r.Parent) }},
	{"step", func(r bus.Record) (any, string) { return plain(r.Step) }},
	{"retry_of", func(r bus.Record) (any, string) { return plain(r.RetryOf) }},
	{"retries", func(r bus.Record) (any, string) {
		var texts []string
		for _, retry := range r.Retries {
			texts = append(texts, fmt.Sprintf("%s (%s)", retry.JID, retry.Status))
		}
		return append([]bus.Retry{}, r.Retries...), strings.Join(texts, ", ")
	}},
	{"cause", func(r bus.Record) (any, string) {
		return r.Cause, strings.TrimSpace(cmp.Or(r.Cause, new(bus.Cause)).String())
	}},
}

func fieldNames() (names []string) {
	for _, f := range jobFields {
		names = append(names, f.name)
	}
	return names
}

func chooseFields(list string) (chosen []field, err error) {
	for name := range strings.SplitSeq(strings.ReplaceAll(list, " ", ""), ",") {
		i := slices.Index(fieldNames(), name)
		if i < 0 {
			nearest := document.Nearest(name, fieldNames())
			return nil, usage("--fields: %.40q is unknown; the nearest is %s", name, nearest)
		}
		chosen = append(chosen, jobFields[i])
	}
	return chosen, nil
}

// filterFlags adds the flags that narrow a list of jobs.
func filterFlags(set *pflag.FlagSet, r *bus.ListRequest) {
	set.Func("status", "only jobs with one of these `statuses`, such as queued,waiting", func(list string) error {
		for status := range strings.SplitSeq(list, ",") {
			r.Status = append(r.Status, batch.Status(strings.TrimSpace(status)))
		}
		return nil
	})
	set.StringVar(&r.User, "user", "", "only jobs whose user matches this `glob`")
	set.StringVar(&r.Fun, "function", "", "only jobs that call a function which matches this `glob` (also --fun)")
	set.StringVar(&r.Minion, "minion", "", "only jobs with a target that matches this `glob`")
	set.StringVar(&r.Search, "search", "", "only jobs with this `text` in their jid, calls, target, step or runbook")
	age := func(d *batch.Duration) func(string) error {
		return func(text string) error {
			if text == "" {
				return daemon.ErrEmpty
			}
			return d.UnmarshalText([]byte(text))
		}
	}
	set.Func("newer-than", "only jobs received less than this `time` ago, such as 2h or 7d (also --since)",
		age(&r.NewerThan))
	set.Func("older-than", "only jobs received more than this `time` ago", age(&r.OlderThan))
	set.StringVar(&r.Cursor, "cursor", "", "only jobs older than this `jid`, the last of the page before")
	set.SetNormalizeFunc(alias(map[string]string{"fun": "function", "since": "newer-than"}))
}

func jobsList() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List jobs, the newest first",
		Args:  takes(0, 0),
		Example: `  brine jobs list
  brine jobs list --status error --minion db01 --newer-than 1d
  brine jobs list --limit 0 --fields jid,status,priority --out json`,
	}
	var request bus.ListRequest
	filterFlags(cmd.Flags(), &request)
	format := outFlag(cmd, "text", "json")
	limit := cmd.Flags().Int("limit", 100, "show at most `N`; 0 for all")
	names := cmd.Flags().String("fields", "jid,received,status,user,tgt,call,counts",
		"show only these `fields`: "+strings.Join(fieldNames(), ", "))
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, _ []string) error {
		fields, err := chooseFields(*names)
		if err != nil {
			return err
		}
		asked := min(*limit, math.MaxInt32)
		if asked < 0 {
			return usage("--limit: it cannot be negative; write 0 for all")
		}
		if asked > 0 {
			request.Limit = asked + 1 // The extra job shows whether there are more.
		}
		jobs, err := c.FindJobs(ctx, request)
		if err != nil {
			return err
		}
		if asked > 0 && len(jobs) > asked {
			jobs = jobs[:asked]
			shown := fmt.Sprintf("These are the newest %d jobs", asked)
			if asked == 1 {
				shown = "This is the newest job"
			}
			defer tell("%s; --cursor %s shows the next, and --limit 0 all.", shown, jobs[asked-1].JID)
		}
		values, rows := tabulate(jobs, fields)
		if cmd.Flags().Changed("fields") {
			return show(*format, values, rows)
		}
		return show(*format, jobs, rows)
	})
	return cmd
}

func tabulate(jobs []bus.Record, fields []field) (values []map[string]any, rows [][]string) {
	values = make([]map[string]any, len(jobs))
	rows = make([][]string, len(jobs)+1)
	for _, f := range fields {
		rows[0] = append(rows[0], strings.ToUpper(f.name))
	}
	for i, job := range jobs {
		values[i] = map[string]any{}
		for _, f := range fields {
			value, text := f.of(job)
			values[i][f.name] = value
			rows[i+1] = append(rows[i+1], cmp.Or(text, "-"))
		}
	}
	return values, rows
}
