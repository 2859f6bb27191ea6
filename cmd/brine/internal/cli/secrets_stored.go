package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/brine/brine/cmd/internal/daemon"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/cmd/brine/internal/render"
)

const exampleSet = "brine secrets set DB_PASSWORD < password.txt"

func secretsCommand() *cobra.Command {
	return group("secrets", "Keep secrets on the master, for jobs and notifiers",
		"  "+exampleSet+"\n  brine run --stored-secret DB_PASSWORD db01 cmd.run ./migrate",
		secretsSet(), secretsList(), secretsDelete())
}

func secretsSet() *cobra.Command {
	cmd := command("set NAME", "Store a secret or replace its value, from stdin or a prompt", exampleSet, 1, 1)
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) > 1 || strings.Contains(cmp.Or(args...), "=") { // The message must not repeat a value.
			return usage("it takes only a name, since others can see a command line; give the value on stdin")
		}
		return takes(1, 1)(cmd, args)
	}
	format := outFlag(cmd, "text", "json")
	whom := forFlag(cmd, "give this value only to the minions that this compound `target` names by id or pinned grain")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		value, err := readSecret(args[0])
		if err != nil {
			return err
		}
		secret, err := c.SetSecret(ctx, bus.SecretRequest{Name: args[0], Value: value, For: *whom})
		if err != nil {
			return err
		}
		tellNotices(secret.Notices)
		label := secretLabel(secret.Name, secret.For)
		line := fmt.Sprintf("The secret %s is stored, as version %d.", label, secret.Version)
		return showLine(*format, secret, line)
	})
	return cmd
}

// forFlag refuses an empty target, which an unset variable leaves, and which would mean every minion.
func forFlag(cmd *cobra.Command, help string) *string {
	whom := new(string)
	cmd.Flags().Func("for", help, func(text string) error {
		if *whom != "" {
			return errors.New("it is given twice; join the targets with or")
		}
		*whom = strings.TrimSpace(text)
		if *whom == "" {
			return daemon.ErrEmpty
		}
		return nil
	})
	return whom
}

func secretLabel(name, whom string) string { return strings.TrimSuffix(name+" for "+whom, " for ") }

// readSecret leaves out a file's byte order mark, and the one line ending that echo or an editor adds.
func readSecret(name string) (string, error) {
	if term.IsTerminal(int(os.Stdin.Fd())) {
		return promptForSecret(name)
	}
	const pastAnySecret = 256 << 10
	text := transform.NewReader(io.LimitReader(os.Stdin, pastAnySecret), unicode.BOMOverride(transform.Nop))
	data, err := io.ReadAll(text)
	if err != nil {
		return "", usage("stdin: %v", err)
	}
	if !utf8.Valid(data) {
		return "", usage("the value is not UTF-8; encode it, as in base64")
	}
	value, hadNewline := strings.CutSuffix(string(data), "\n")
	if hadNewline {
		value = strings.TrimSuffix(value, "\r")
	}
	return value, nil
}

func promptForSecret(name string) (string, error) {
	fd := int(os.Stdin.Fd())
	state, err := term.MakeRaw(fd)
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(fd, state) }()
	terminal := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{os.Stdin, os.Stderr}, "")
	value, err := terminal.ReadPassword("Value of " + render.Clean(name) + ": ")
	if errors.Is(err, io.EOF) { // Ctrl-C or Ctrl-D.
		return "", exitError{code: exitInterrupted}
	}
	if strings.HasPrefix(value, "-----BEGIN") {
		return "", usage("a prompt takes only one line; give a value of several on stdin")
	}
	return value, err
}

func secretsList() *cobra.Command {
	return listCommand("secrets", "List the stored secrets, without their values", (*client.Client).Secrets,
		"NAME VERSION SET BY FOR", func(s bus.Secret) []string {
			return []string{s.Name, fmt.Sprint(s.Version), render.When(s.Set), s.SetBy, s.For}
		})
}

func secretsDelete() *cobra.Command {
	cmd := command("delete NAME", "Delete a secret that no document refers to",
		"brine secrets delete DB_PASSWORD", 1, 1)
	format := outFlag(cmd, "text", "json")
	whom := forFlag(cmd, "delete only the value for this `target`")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		secret, err := c.DeleteSecret(ctx, bus.SecretName{Name: args[0], For: *whom})
		if err != nil {
			return err
		}
		return showLine(*format, secret, "The secret "+secretLabel(secret.Name, *whom)+" is deleted.")
	})
	return cmd
}
