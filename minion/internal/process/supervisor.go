package process

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"strconv"
	"syscall"
	"time"
)

const (
	supervisorName = "brine-supervisor"
	controlFD      = 3
)

// The supervisor takes over here rather than in main: that spares it most of
// the program's start-up, and programs that embed a minion need no hook.
func init() {
	if len(os.Args) != 1 || os.Args[0] != supervisorName {
		return
	}
	syscall.CloseOnExec(controlFD)
	var c Command
	if json.NewDecoder(os.Stdin).Decode(&c) != nil { // The agent died while it gave the orders.
		syscall.Exit(1)
	}
	// A torn file does not parse, and so reads as an interruption.
	data, err := json.Marshal(supervise(c))
	if file, failed := os.OpenFile("exit", os.O_WRONLY, 0); err == nil && failed == nil {
		_, _ = file.Write(data)
	}
	syscall.Exit(0)
}

func supervise(c Command) Exit {
	stdin, stdout, stderr, err := streams(c)
	if err != nil {
		return Exit{Failure: err.Error()}
	}
	attr := &syscall.ProcAttr{
		Dir: c.Dir, Env: c.Env, Files: []uintptr{stdin.Fd(), stdout.writer.Fd(), stderr.writer.Fd()},
		Sys: &syscall.SysProcAttr{Setpgid: true, Credential: c.User},
	}
	for _, pipe := range []*os.File{stdin, stdout.writer, stderr.writer} {
		if c.User != nil { // Or it could not open /dev/stderr.
			_ = pipe.Chown(int(c.User.Uid), int(c.User.Gid))
		}
	}
	adopt(attr.Sys)
	if err := os.Rename("unstarted", "pid"); err != nil {
		return Exit{Failure: err.Error()}
	}
	if Clock() > c.StartBy {
		return Exit{Expired: true}
	}
	s := supervisor{Command: c, signals: readSignals(), reaped: make(chan reaped)}
	if c.Timeout > 0 {
		s.timeout = time.After(c.Timeout)
	}
	if c.Inherit != "" {
		fd, err := syscall.Open(c.Inherit, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
		if err != nil {
			return Exit{Failure: "open " + c.Inherit + ": " + err.Error()}
		}
		attr.Files = append(attr.Files, uintptr(fd))
	}
	stdout.start()
	if stderr != stdout {
		stderr.start()
	}
	var exit Exit
	for _, argv := range append(c.Before, c.Argv) {
		pid, err := syscall.ForkExec(argv[0], argv, attr)
		if err != nil {
			return Exit{Failure: "start " + argv[0] + " in " + c.Dir + ": " + err.Error()}
		}
		_ = os.WriteFile("pid", []byte(strconv.Itoa(pid)+" "+strconv.Itoa(os.Getpid())), 0o600) // The command matters more than its label.
		if exit = s.await(pid); exit.Code != 0 || exit.Killed || exit.TimedOut {
			break
		}
	}
	exit.Stdout = stdout.finish()
	if stderr != stdout {
		exit.Stderr = stderr.finish()
	}
	return exit
}

func streams(c Command) (stdin *os.File, stdout, stderr *capture, err error) {
	stdin, feed, err := os.Pipe()
	if err != nil {
		return nil, nil, nil, err
	}
	go func() {
		_, _ = io.WriteString(feed, c.Stdin) // The command need not read it.
		_ = feed.Close()
	}()
	stdout, err = newCapture("stdout", c)
	if stderr = stdout; err == nil && !c.MergeOutput {
		stderr, err = newCapture("stderr", c)
	}
	return stdin, stdout, stderr, err
}

// A supervisor's limits hold for all of a command's programs together.
type supervisor struct {
	Command
	timeout <-chan time.Time
	signals <-chan syscall.Signal
	reaped  chan reaped
}

type reaped struct {
	pid    int
	status syscall.WaitStatus
}

// await waits for a program. If it has to be ended, it waits for its whole group.
func (s *supervisor) await(pid int) Exit {
	exit, running := Exit{PID: pid}, true
	go s.reap()
	var grace, poll <-chan time.Time
	end := func(signal syscall.Signal) {
		_ = syscall.Kill(-pid, signal)
		_ = syscall.Kill(-pid, syscall.SIGCONT) // A stopped process would not see TERM.
		if signal == syscall.SIGKILL {
			poll = nil
			if running {
				_ = syscall.Kill(pid, signal) // It may have left its group.
			}
		} else if grace == nil {
			grace, poll = time.After(s.Grace), time.Tick(10*time.Millisecond)
		}
	}
	for running || poll != nil && syscall.Kill(-pid, 0) == nil {
		select {
		case child := <-s.reaped:
			if child.pid != pid {
				continue
			}
			running, exit.Code = false, child.status.ExitStatus()
			if child.status.Signaled() {
				exit.Code = 128 + int(child.status.Signal())
			}
		case <-s.timeout:
			exit.TimedOut = true
			end(syscall.SIGTERM)
		case signal := <-s.signals:
			exit.Killed = true
			end(signal)
		case <-grace:
			end(syscall.SIGKILL)
		case <-poll:
		}
	}
	return exit
}

// reap collects every child until there is none, because a zombie would count as a member of the group.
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

func readSignals() <-chan syscall.Signal {
	signals := make(chan syscall.Signal)
	_ = syscall.SetNonblock(controlFD, true) // So that it needs no thread of its own.
	control := os.NewFile(controlFD, "control")
	go func() {
		for signal := make([]byte, 1); ; signals <- syscall.Signal(signal[0]) {
			if _, err := control.Read(signal); err != nil {
				select {} // Closing it would say that the supervisor is dead.
			}
		}
	}()
	return signals
}
