package process

import (
	"context"
	"errors"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"
)

const (
	// treeCheck is how often a command that is being ended is checked.
	treeCheck = 25 * time.Millisecond
	// killWait is how long processes get to die of KILL, before they are reported as survivors.
	killWait     = 5 * time.Second
	maxSurvivors = 10
)

// A supervisor's limits hold for all of a command's programs together.
type supervisor struct {
	Command
	timeout <-chan time.Time
	signals <-chan syscall.Signal
	reaped  chan reaped
	reapers sync.WaitGroup
}

type reaped struct {
	pid    int
	status syscall.WaitStatus
}

// A descendant is a living process that the command has started, or the command itself.
type descendant struct {
	pid  int
	name string
}

// A stage is one step in ending a command: a signal, and the wait for it to work.
type stage struct {
	signal syscall.Signal
	hits   func(descendant) bool // Nil stands for all.
	wait   time.Duration
}

// stages returns how to end the program with a pid. The last stage is KILL for all.
func (c Command) stages(pid int, signal syscall.Signal) []stage {
	killAll := stage{signal: syscall.SIGKILL, wait: killWait}
	switch {
	case len(c.Fragile) > 0:
		isProgram := func(d descendant) bool { return d.pid == pid }
		isExpendable := func(d descendant) bool { return d.pid != pid && !slices.Contains(c.Fragile, d.name) }
		return []stage{{syscall.SIGTERM, isProgram, c.Grace}, {syscall.SIGKILL, isExpendable, c.Grace}, killAll}
	case signal == syscall.SIGKILL:
		return []stage{killAll}
	default:
		return []stage{{signal: signal, wait: c.Grace}, killAll}
	}
}

// await waits for a program. If it has to be ended, it waits for all that the program has started too.
func (s *supervisor) await(pid int) Exit {
	exit := Exit{PID: pid}
	s.reapers.Go(s.reap)
	var stages []stage // The first is under way.
	var stageOver, check <-chan time.Time
	enter := func(next []stage) {
		stages = next
		s.carryOut(pid, stages[0])
		stageOver = time.After(stages[0].wait)
		check = time.Tick(treeCheck)
	}
	end := func(signal syscall.Signal) {
		// Asking again does not start the grace anew, but KILL can cut it short.
		if next := s.stages(pid, signal); stages == nil || len(next) == 1 && len(stages) > 1 {
			enter(next)
		}
	}
	running := true
	givenUp := false
	for running || !givenUp {
		select {
		case child := <-s.reaped:
			if child.pid != pid {
				continue
			}
			running = false
			exit.Code = exitCode(child.status)
		case <-s.timeout:
			exit.TimedOut = true
			end(syscall.SIGTERM)
		case signal := <-s.signals:
			exit.Killed = true
			end(signal)
		case <-stageOver:
			givenUp = len(stages) == 1
			if !givenUp {
				enter(stages[1:])
			}
		case <-check:
			// A process may have forked as it was killed. Through sudo, each try would fill the system's log.
			if len(stages) == 1 && !givenUp && len(s.Killer) == 0 {
				s.signalAll(pid, syscall.SIGKILL)
			}
		}
		if !running && (stages == nil || len(descendants(pid)) == 0) {
			return exit
		}
	}
	for _, d := range descendants(pid) {
		if len(exit.Survivors) < maxSurvivors {
			exit.Survivors = append(exit.Survivors, d.pid)
		}
	}
	return exit
}

func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

func (s *supervisor) carryOut(group int, stage stage) {
	if stage.hits == nil {
		s.signalAll(group, stage.signal)
		return
	}
	var pids []int
	for _, d := range descendants(group) {
		if stage.hits(d) {
			pids = append(pids, d.pid)
		}
	}
	s.send(stage.signal, pids)
}

// signalAll reaches the program's group, and each descendant that has left it.
func (s *supervisor) signalAll(group int, signal syscall.Signal) {
	pids := []int{-group}
	for _, d := range descendants(group) {
		if inGroup, err := syscall.Getpgid(d.pid); err == nil && inGroup != group {
			pids = append(pids, d.pid)
		}
	}
	s.send(signal, pids)
}

func (s *supervisor) send(signal syscall.Signal, pids []int) {
	// The killer runs first, while sudo is still there to keep the group's id from being used again.
	if len(s.Killer) > 0 && len(pids) > 0 {
		s.runKiller(signal, pids)
	}
	for _, pid := range pids {
		_ = syscall.Kill(pid, signal)
		_ = syscall.Kill(pid, syscall.SIGCONT) // A stopped process would not see TERM.
	}
}

func (s *supervisor) runKiller(signal syscall.Signal, pids []int) {
	name := "TERM"
	if signal == syscall.SIGKILL {
		name = "KILL"
	}
	args := slices.Concat(s.Killer[1:], []string{"-s", name, "--"})
	for _, pid := range pids {
		args = append(args, strconv.Itoa(pid))
	}
	ctx, cancel := context.WithTimeout(context.Background(), killWait)
	defer cancel()
	_ = exec.CommandContext(ctx, s.Killer[0], args...).Run() // What it misses is reported as a survivor.
}

// reap collects every child until there is none, the command's orphans among them.
func (s *supervisor) reap() {
	for {
		var status syscall.WaitStatus
		if pid, err := syscall.Wait4(-1, &status, 0, nil); err == nil {
			s.reaped <- reaped{pid, status}
		} else if !errors.Is(err, syscall.EINTR) {
			return
		}
	}
}

// isAlone reports whether the supervisor has no child left. Then no reaper is left either, to take a later command's
// exit for its own.
func (s *supervisor) isAlone() bool {
	if _, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil); !errors.Is(err, syscall.ECHILD) {
		return false
	}
	go func() {
		s.reapers.Wait()
		close(s.reaped)
	}()
	for range s.reaped { // These are orphans that have ended since the command.
	}
	return true
}
