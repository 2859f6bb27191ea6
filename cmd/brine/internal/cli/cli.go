// Package cli is the brine command: its flags, its help, and its exit codes.
// It reaches a master only through package client.
package cli

import (
	"bufio"
	"context"
	"encoding"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/cmd/brine/internal/render"
	"github.com/brine/brine/cmd/internal/daemon"
)

// Main runs a command line, and returns its exit code.
func Main(args []string) int {
	err := execute(args)
	if err != nil {
		for line := range strings.Lines(render.Clean(err.Error())) {
			fmt.Fprintln(os.Stderr, "brine:", strings.TrimSuffix(line, "\n"))
		}
	}
	return exitCode(err)
}

func execute(args []string) error {
	// JSON would replace such bytes, and another command would run than was typed.
	if i := slices.IndexFunc(args, func(arg string) bool { return !utf8.ValidString(arg) }); i >= 0 {
		return usage("%.80q is not UTF-8; write such bytes with printf's escapes", args[i])
	}
	root := NewRoot()
	root.SetArgs(withNegativePriority(root, args))
	return root.ExecuteContext(context.Background())
}

// refuseEmpty keeps an unset variable in a script from passing for a flag that was not given.
func refuseEmpty(cmd *cobra.Command, _ []string) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if flag.Value.Type() == "string" && flag.Value.String() == "" {
			err = usage("--%s: %v", flag.Name, daemon.ErrEmpty)
		}
	})
	return err
}

const rootExample = `  # Try it here, on a throwaway master and 20 minions.
  brine run --local 20 -b 5 '*' cmd.run 'echo hi from $BRINE_MINION_ID'

  # Restart an application on a tenth of the web servers at a time.
  brine run -b 10% 'web*' cmd.run 'systemctl restart app'`

// NewRoot returns the command brine, with all those under it.
func NewRoot() *cobra.Command {
	root := group("brine", "Run a command across a fleet, a few machines at a time", rootExample,
		runCommand(), fetchCommand(), devCommand(), uiCommand(), jobsCommand(), queueCommand(), flowCommand(),
		nodesCommand(), catalogCommand(), runbooksCommand(), schedulesCommand(), triggersCommand(),
		notifiersCommand(), secretsCommand(), dataCommand(), keysCommand(), minionsCommand(), usersCommand(),
		cleanupsCommand(), policiesCommand(), holdsCommand(), freezesCommand(), caCommand(),
		loginCommand(), logoutCommand(), sitesCommand(),
		auditCommand(), eventsCommand(), statusCommand(), contextCommand(), versionCommand())
	root.SilenceErrors = true
	root.SilenceUsage = true
	root.Version = bus.Release()
	root.PersistentFlags().String("profile", "",
		"reach the master with the profile in this `file` (or set BRINE_PROFILE)")
	root.PersistentPreRunE = refuseEmpty
	root.SetFlagErrorFunc(flagError)
	groupCommands(root, commandHeadings)
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Example = "  brine help jobs watch"
		case "completion":
			cmd.Example = "  source <(brine completion bash)"
			cmd.Args = root.Args
			cmd.RunE = root.RunE
			for _, shell := range cmd.Commands() {
				shell.Example = fmt.Sprintf("  brine completion %s > brine.%[1]s", shell.Name())
				shell.Args = takes(0, 0)
			}
		}
	}
	return root
}

// group returns a command that only holds others.
func group(name, short, example string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Example: example, Args: cobra.ArbitraryArgs}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		var names []string
		for _, sub := range cmd.Commands() {
			names = append(names, sub.Name())
		}
		nearest := document.Nearest(args[0], names)
		return usage("unknown command %q; the nearest is `%s %s`", args[0], cmd.CommandPath(), nearest)
	}
	cmd.AddCommand(commands...)
	return cmd
}

// command returns a command that takes from least to most words, none of them a file's name.
func command(use, short, example string, least, most int) *cobra.Command {
	return &cobra.Command{
		Use:               use,
		Short:             short,
		Example:           "  " + example,
		Args:              takes(least, most),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
}

func flagError(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() == "" {
		var names []string
		cmd.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
		nearest := document.Nearest(unknown.GetSpecifiedName(), names)
		return usage("%v; the nearest is --%s, and words after -- are never flags", err, nearest)
	}
	if bad, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return usage("--%s: %v", bad.GetFlag().Name, bad.Unwrap())
	}
	return usage("%v; see `%s --help`, and put -- before words that are not flags", err, cmd.CommandPath())
}

// takes checks the number of a command's words.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return usage("a word is missing; write `%s`", cmd.UseLine())
		case len(args) > most:
			return usage("%q is one word too many; write `%s`, with quotes around a glob", args[most], cmd.UseLine())
		}
		return nil
	}
}

// outFlag adds --out to a command, with the first format as its default.
func outFlag(cmd *cobra.Command, formats ...string) *string {
	format := formats[0]
	help := fmt.Sprintf("show it in this `format`: %s (default %s)", strings.Join(formats, ", "), format)
	cmd.Flags().Func("out", help, func(name string) error {
		format = name
		if !slices.Contains(formats, name) {
			return fmt.Errorf("%q is not a format here; write one of %s", name, strings.Join(formats, ", "))
		}
		return nil
	})
	_ = cmd.RegisterFlagCompletionFunc("out", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
	return &format
}

// parseInto returns a flag's function, which reads the flag's text into value.
func parseInto(value encoding.TextUnmarshaler) func(text string) error {
	return func(text string) error { return value.UnmarshalText([]byte(text)) }
}

// show writes a value as JSON, or else its rows as a table.
func show(format string, value any, rows [][]string) error {
	if format == "json" {
		return render.JSON(os.Stdout, value)
	}
	return render.Table(os.Stdout, rows)
}

// showLine writes a value as JSON, or else one line of text.
func showLine(format string, value any, line string) error {
	return show(format, value, [][]string{{line}})
}

// showText writes a value as JSON, or else some lines of text.
func showText(format string, value any, text string) error {
	if format == "json" {
		return render.JSON(os.Stdout, value)
	}
	_, err := fmt.Print(render.Clean(text))
	return err
}

// ask returns an error unless the person at the terminal says yes.
func ask(format string, args ...any) error {
	fmt.Fprint(os.Stderr, render.Clean(fmt.Sprintf(format, args...)), " [y/N] ")
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // No answer is no.
	if !strings.HasPrefix(strings.ToLower(answer), "y") {
		return exit(exitFailed, "nothing was changed")
	}
	return nil
}

// tell writes a line for people, apart from the results.
func tell(format string, args ...any) {
	fmt.Fprintln(os.Stderr, render.Clean(fmt.Sprintf(format, args...)))
}

func tellNotices(notices []string) {
	for _, notice := range notices {
		tell("Notice: %s", notice)
	}
}
