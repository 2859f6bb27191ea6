package integration

import (
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/creack/pty"
)

// onTerminal starts the CLI on a terminal, and returns all that it has written there so far.
func (f *fleet) onTerminal(env string, args ...string) (*process, *buffer) {
	terminal, device, err := pty.Open()
	must(f.t, err)
	f.t.Cleanup(func() { _ = terminal.Close() })
	defer device.Close()
	cmd := f.command("brine", args...)
	cmd.Stdout = device
	cmd.Stderr = device
	cmd.Env = append(cmd.Env, env)
	screen := new(buffer)
	go func() { _, _ = io.Copy(screen, terminal) }()
	return start(f.t, cmd), screen
}

func TestTerminalShowsProgressAndNothingRawFromAMinion(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a", "b", "c")
	f.release("a")
	for _, env := range []string{"NO_COLOR=", "NO_COLOR=1"} {
		run, screen := f.onTerminal(env, "run", "-b", "1", "*", "cmd.run",
			f.marked(f.held())+`; printf '\033]0;title\007 \302\233 \377\rX'; test $BRINE_MINION_ID != c`)
		shows := func(texts ...string) {
			for _, text := range texts {
				eventually(t, "the terminal shows "+text, func() bool {
					return strings.Contains(screen.String(), text)
				})
			}
		}
		if env == "NO_COLOR=" {
			shows("1/3  1 ok, 1 running, 1 pending", "Running: b", "Slowest: b", "Time left: about")
			f.release("all")
		}
		run.expect(1)
		shows(`\u001b]0;title\u0007 \u009b �\u000dX`, "1 failed", ": c")
		if strings.ContainsAny(screen.String(), "\a\u009b") {
			t.Errorf("a control character reached the terminal: %q", screen)
		}
		coloured := regexp.MustCompile("\x1b\\[\\d+m").MatchString(screen.String())
		if coloured != (env == "NO_COLOR=") {
			t.Errorf("with %s, colour is %t", env, coloured)
		}
	}
}

func TestEveryFlagOfRunHasAHeading(t *testing.T) {
	t.Parallel()
	help := emptyFleet(t).brine("run", "--help").expect(0)
	_, others, _ := strings.Cut(help, "Other flags:")
	flags := regexp.MustCompile(`--[a-z-]+`).FindAllString(others, -1)
	slices.Sort(flags)
	if !slices.Equal(flags, []string{"--help", "--profile"}) {
		t.Errorf("these have none: %v", flags)
	}
}

func TestEveryHelpHasAnExample(t *testing.T) {
	t.Parallel()
	f := emptyFleet(t)
	subcommand := regexp.MustCompile(`(?m)^  ([a-z]+) +[A-Z]`)
	checked := 0
	var check func(program string, words ...string)
	check = func(program string, words ...string) {
		help := start(t, f.command(program, append(words, "--help")...)).expect(0)
		checked++
		if !strings.Contains(help, "Examples:\n  ") {
			t.Errorf("%s %v has no example", program, words)
		}
		_, commands, _ := strings.Cut(help, "Examples:")
		for _, match := range subcommand.FindAllStringSubmatch(commands, -1) {
			check(program, append(slices.Clip(words), match[1])...)
		}
	}
	for _, program := range []string{"brine", "brine-master", "brine-minion"} {
		check(program)
	}
	if checked < 25 {
		t.Errorf("only %d commands were found", checked)
	}
}

func TestASecondRetryAsksOnATerminal(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a")
	jid := f.run("a", "cmd.run", f.marked("[ -e mended ] || exit")).record(1).JID
	f.write("mended", "")
	f.brine("jobs", "retry", jid).expect(0)
	terminal, device, err := pty.Open()
	must(t, err)
	defer terminal.Close()
	defer device.Close()
	cmd := f.command("brine", "jobs", "retry", jid)
	cmd.Stdin = device
	again := start(t, cmd)
	again.awaitLog("and run once more: a\nRetry it once more? [y/N]")
	_, err = terminal.WriteString("\n")
	must(t, err)
	again.expect(1)
	f.expectStarted("a a")
}
