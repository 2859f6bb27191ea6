package process

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

type run struct {
	*testing.T
	*Process
	work    string
	signals chan syscall.Signal
}

func shell(t *testing.T, script string, adjust func(*Command)) run {
	t.Parallel()
	work := t.TempDir()
	c := Command{
		Argv: []string{"/bin/sh", "-c", script}, Env: []string{"PATH=" + os.Getenv("PATH")}, Dir: work,
		MaxOutput: 1 << 20, Grace: time.Hour, StartBy: Clock() + time.Hour,
	}
	if adjust != nil {
		adjust(&c)
	}
	if err := Prepare(filepath.Join(work, "command")); err != nil {
		t.Fatal(err)
	}
	p, err := Start(filepath.Join(work, "command"), c)
	if err != nil {
		t.Fatal(err)
	}
	return run{t, p, work, make(chan syscall.Signal, 1)}
}

func (r run) eventually(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatal("gave up waiting until " + what)
		}
	}
}

// read waits for a line that the command writes to a file.
func (r run) read(name string) (text string) {
	r.Helper()
	r.eventually(name+" is written", func() bool {
		data, _ := os.ReadFile(filepath.Join(r.work, name))
		text = string(data)
		return strings.HasSuffix(text, "\n")
	})
	return strings.TrimSpace(text)
}

func (r run) touch(name string) {
	if err := os.WriteFile(filepath.Join(r.work, name), nil, 0o600); err != nil {
		r.Fatal(err)
	}
}

func (r run) expectGone(pid string) {
	r.Helper()
	r.eventually("process "+pid+" is gone", func() bool {
		state, _ := exec.Command("ps", "-o", "stat=", "-p", pid).Output()
		return len(state) == 0 || state[0] == 'Z'
	})
}

func (r run) expect(code int, stdout string) Exit {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
	defer cancel()
	exit, err := r.Wait(ctx, r.signals)
	if err != nil || exit.Code != code || string(exit.Stdout.Data) != stdout {
		r.Fatalf("got %d, %.100q, %v; want %d, %.100q", exit.Code, exit.Stdout.Data, err, code, stdout)
	}
	return exit
}

const untilGo = `until [ -e go -o ! -e command ]; do sleep 0.01; done`

func TestStreamsAreKeptApartAndCutAtTheLimit(t *testing.T) {
	r := shell(t, `cat; echo oops >&2; exit 3`, func(c *Command) {
		c.Stdin = strings.Repeat("x", 1<<20)
		c.MaxOutput = 10
	})
	if exit := r.expect(3, "xxxxxxxxxx"); exit.Stdout.Cut != 1<<20-10 || string(exit.Stderr.Data) != "oops\n" {
		t.Errorf("got %+v", exit)
	}
}

func TestCommandInheritsNothingOfItsSupervisor(t *testing.T) {
	shell(t, `echo "$GOMAXPROCS"; (: >&3) 2>/dev/null || echo closed`, nil).expect(0, "\nclosed\n")
}

func TestTermEndsTheWholeGroupAndKeepsTheOutput(t *testing.T) {
	r := shell(t, `echo so far; sleep 300 & echo $! >child; wait`, nil)
	child := r.read("child")
	r.signals <- syscall.SIGTERM
	if !r.expect(143, "so far\n").Killed {
		t.Error("it is not marked as killed")
	}
	r.expectGone(child)
}

func TestWhatIgnoresTermIsKilledAfterTheGrace(t *testing.T) {
	r := shell(t, `sh -c 'trap "" TERM; echo $$ >child; sleep 300' & wait`,
		func(c *Command) { c.Grace = 100 * time.Millisecond })
	child := r.read("child")
	r.signals <- syscall.SIGTERM
	r.expect(143, "")
	r.expectGone(child)
}

func TestTimeoutHoldsWithNoAgentWatching(t *testing.T) {
	r := shell(t, `sleep 300`, func(c *Command) { c.Timeout = 50 * time.Millisecond })
	<-r.gone
	r.Process = Attach(r.dir)
	if !r.expect(143, "").TimedOut {
		t.Error("it is not marked as timed out")
	}
}

func TestCommandThatStartsADaemonReturnsAndTheDaemonLives(t *testing.T) {
	r := shell(t, `(`+untilGo+`; echo noise; echo yes >alive) & echo started`, nil)
	if !r.expect(0, "started\n").Stdout.Open {
		t.Error("the stream that the daemon holds is not marked")
	}
	r.touch("go")
	r.read("alive")
}

func TestOutputIsAwaitedWhileItFlows(t *testing.T) {
	r := shell(t, `seq 12 | while read -r line; do sleep 0.25; echo "$line"; done &`, nil)
	if exit := r.expect(0, "1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n11\n12\n"); exit.Stdout.Open || exit.Stderr.Open {
		t.Errorf("got %+v", exit)
	}
}

func TestOutputThatNeverEndsIsMarkedAtTheTimeout(t *testing.T) {
	r := shell(t, `while [ -e command ]; do echo more; sleep 0.1; done >&2 &`,
		func(c *Command) { c.Timeout = 3 * time.Second })
	if exit := r.expect(0, ""); !exit.Stderr.Open || exit.Stderr.Kept == 0 || exit.TimedOut {
		t.Errorf("got %+v", exit)
	}
}

func TestWhatHasLeftTheSessionIsEndedToo(t *testing.T) {
	r := shell(t, `(setsid sh -c 'trap "" TERM; echo $$ >child; exec sleep 300' &); sleep 300`,
		func(c *Command) { c.Grace = 100 * time.Millisecond })
	child := r.read("child")
	r.signals <- syscall.SIGTERM
	r.expect(143, "")
	if _, err := os.Stat("/proc/" + child + "/exe"); err == nil {
		t.Error("the command has ended before its child")
	}
}

func TestAnotherAgentCanWaitAndKill(t *testing.T) {
	r := shell(t, `echo so far; echo >ready; sleep 300`, nil)
	r.read("ready")
	r.Process = Attach(r.dir)
	r.signals <- syscall.SIGKILL
	r.expect(137, "so far\n")
}

func TestCommandDiesWithItsSupervisor(t *testing.T) {
	for _, agent := range []string{"watching", "away"} {
		t.Run(agent, func(t *testing.T) {
			r := shell(t, `sleep 300 & echo $! >child; echo $PPID >supervisor; wait`, nil)
			supervisor, _ := strconv.Atoi(r.read("supervisor"))
			r.eventually("its pid is noted", func() bool { return r.PID() > 0 })
			if err := syscall.Kill(supervisor, syscall.SIGKILL); err != nil {
				t.Fatal(err)
			}
			if agent == "away" {
				<-r.gone
				r.Process = Attach(r.dir)
			}
			if _, err := r.Wait(t.Context(), nil); !errors.Is(err, ErrInterrupted) {
				t.Errorf("got %v", err)
			}
			r.expectGone(r.read("child"))
		})
	}
}

func TestCopyOfTheFolderLeavesTheCommandAlone(t *testing.T) {
	r := shell(t, untilGo+`; echo done`, nil)
	r.eventually("its pid is noted", func() bool { return r.PID() > 0 })
	clone := filepath.Join(r.work, "clone")
	if err := exec.Command("cp", "-a", r.dir, clone).Run(); err != nil {
		t.Fatal(err)
	}
	if _, err := Attach(clone).Wait(t.Context(), nil); !errors.Is(err, ErrInterrupted) {
		t.Errorf("got %v", err)
	}
	r.touch("go")
	r.expect(0, "done\n")
}

func TestAnotherUserCanOpenItsStreams(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can run a command as another user")
	}
	shell(t, `id -u >/dev/stdout; cat /dev/stdin`, func(c *Command) {
		c.User = &syscall.Credential{Uid: 65534, Gid: 65534}
		c.Dir = "/"
		c.Stdin = "in"
	}).expect(0, "65534\nin")
}

func TestNothingStartsAfterItsStartBy(t *testing.T) {
	r := shell(t, `echo >ran`, func(c *Command) { c.StartBy = Clock() })
	_, err := r.Wait(t.Context(), nil)
	if _, missing := os.Stat(filepath.Join(r.work, "ran")); !errors.Is(err, ErrExpired) || missing == nil {
		t.Errorf("got %v, and its mark is missing: %v", err, missing)
	}
}

func TestOnlyAFolderThatSaysSoCountsAsUnstarted(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "command")
	if _, err := Attach(dir).Wait(t.Context(), nil); !errors.Is(err, ErrInterrupted) {
		t.Errorf("with no folder: %v", err)
	}
	if err := Prepare(dir); err != nil {
		t.Fatal(err)
	}
	if _, err := Attach(dir).Wait(t.Context(), nil); !errors.Is(err, ErrUnstarted) {
		t.Errorf("with a prepared one: %v", err)
	}
}

// inTurn runs a script to its end. Such a test is not parallel, so the supervisors that stand by are its own.
func inTurn(t *testing.T, script string, umask int) string {
	work := t.TempDir()
	dir := filepath.Join(work, "command")
	if err := Prepare(dir); err != nil {
		t.Fatal(err)
	}
	p, err := Start(dir, Command{
		Argv: []string{"/bin/sh", "-c", script}, Env: []string{"PATH=" + os.Getenv("PATH")}, Dir: work, Umask: umask,
		Stdin: strings.Repeat("x", 1<<17), MaxOutput: 1 << 20, StartBy: Clock() + time.Hour,
	})
	if err != nil {
		t.Fatal(err)
	}
	exit, err := p.Wait(t.Context(), nil)
	if err != nil || exit.Code != 0 {
		t.Fatalf("%s: %+v, %v", script, exit, err)
	}
	return strings.TrimSpace(string(exit.Stdout.Data))
}

func TestSupervisorServesTheNextCommandOnlyIfTheLastHasLeftNothing(t *testing.T) {
	const describe = `echo $PPID $(umask) $(ls /dev/fd | wc -l)`
	first := inTurn(t, describe, 0o022)
	inTurn(t, `(true &); sleep 0.05; echo other >&2`, 0o077)
	for range 100 {
		if again := inTurn(t, describe, 0o022); again != first {
			t.Fatalf("the first command has %q, and a later one %q", first, again)
		}
	}
	supervisor := strings.Fields(first)[0]
	if open, _ := os.ReadDir("/proc/" + supervisor + "/fd"); len(open) > 12 {
		t.Errorf("the supervisor has %d files open", len(open))
	}

	// A later command's end must not kill what an earlier one has left running.
	daemon, _ := strconv.Atoi(inTurn(t, `sleep 300 >/dev/null 2>&1 & echo $!`, 0o022))
	defer func() { _ = syscall.Kill(daemon, syscall.SIGKILL) }()
	second := inTurn(t, `echo $PPID`, 0o022)
	if second == supervisor {
		t.Error("a supervisor that has a daemon for its child has taken another command")
	}

	pid, _ := strconv.Atoi(second)
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	run{T: t}.eventually("it is reaped", func() bool { return syscall.Kill(pid, 0) != nil })
	inTurn(t, "true", 0o022)
}

func TestNoCommandInheritsWhatAnEarlierOneDidToItsSupervisor(t *testing.T) {
	const describe = `nice; ulimit -f; cat /proc/self/oom_score_adj 2>/dev/null; true`
	first := inTurn(t, describe, 0o022)
	changes := []string{"renice 19 -p $PPID"}
	if runtime.GOOS == "linux" {
		changes = append(changes, "echo 999 >/proc/$PPID/oom_score_adj", "prlimit --pid $PPID --fsize=1000000")
	}
	for _, change := range changes {
		inTurn(t, change, 0o022)
		if again := inTurn(t, describe, 0o022); again != first {
			t.Errorf("after %q a command has %q, and not %q", change, again, first)
		}
	}
}
