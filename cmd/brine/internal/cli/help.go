package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// A heading groups commands or flags in a help text. Those that no heading names come last.
type heading struct {
	title string
	names []string
}

var commandHeadings = []heading{
	{"Run things:", []string{"run", "flow", "runbooks", "fetch", "nodes"}},
	{"Run things unattended:", []string{"catalog", "schedules", "triggers", "notifiers", "secrets", "data"}},
	{"Watch and steer:", []string{"jobs", "queue", "events", "ui"}},
	{"Keep the fleet safe:", []string{"cleanups", "policies", "holds", "freezes"}},
	{"Manage the fleet:", []string{"minions", "keys", "sites", "status"}},
	{"Manage access:", []string{"login", "logout", "users", "audit", "ca", "context"}},
	{"Try it on this machine:", []string{"dev"}},
}

var runHeadings = []heading{
	{"Targets", strings.Fields("pcre list range grain grain-pcre ipcidr nodegroup compound delimiter limit exclude")},
	{"Window", strings.Fields("batch-size waves batch-delay batch-safe-limit batch-safe-size subset order")},
	{"Time limits", strings.Fields("timeout gather-job-timeout ping-timeout deadline slot-deadline")},
	{"Rollout rules", strings.Fields(`canary canary-cover approve max-failures failhard max-down max-per group-by
		hold-failed wait-for-down check check-timeout`)},
	{"Queue", strings.Fields("priority lock exclusive not-before not-after")},
	{"Overrides", strings.Fields("break-glass include-held")},
	{"Calls", strings.Fields("module-executors executor-opts return file secret stored-secret env-from")},
	{"Submission", strings.Fields("batch-file set test dry-run preview-target async local request-id metadata")},
	{"Output", strings.Fields("out out-dir stream static summary verbose show-jid")},
}

func groupCommands(root *cobra.Command, headings []heading) {
	for _, h := range headings {
		root.AddGroup(&cobra.Group{ID: h.title, Title: h.title})
		for _, cmd := range root.Commands() {
			if slices.Contains(h.names, cmd.Name()) {
				cmd.GroupID = h.title
			}
		}
	}
}

// groupFlags has a command's help list its flags under headings, which cobra can do only for commands.
func groupFlags(cmd *cobra.Command, headings []heading) {
	cmd.SetUsageFunc(func(cmd *cobra.Command) error {
		var text strings.Builder
		fmt.Fprintf(&text, "Usage:\n  %s\n\nExamples:\n%s\n", cmd.UseLine(), cmd.Example)
		var shown []string
		for _, h := range headings {
			underHeading := func(name string) bool { return slices.Contains(h.names, name) }
			fmt.Fprintf(&text, "\n%s:\n%s", h.title, flagUsages(cmd, underHeading))
			shown = append(shown, h.names...)
		}
		notShown := func(name string) bool { return !slices.Contains(shown, name) }
		fmt.Fprintf(&text, "\nOther flags:\n%s", flagUsages(cmd, notShown))
		_, err := fmt.Fprint(cmd.OutOrStderr(), text.String())
		return err
	})
}

func flagUsages(cmd *cobra.Command, chosen func(name string) bool) string {
	set := pflag.NewFlagSet(cmd.Name(), pflag.ContinueOnError)
	set.SortFlags = false
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if chosen(flag.Name) {
			set.AddFlag(flag)
		}
	})
	return set.FlagUsages()
}
