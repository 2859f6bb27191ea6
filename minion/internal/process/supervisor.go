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
	pid, err := syscall.ForkExec(c.Argv[0], c.Argv, attr)
	if err != nil {
		return Exit{Failure: "start " + c.Argv[0] + " in " + c.Dir + ": " + err.Error()}
	}
	_ = os.WriteFile("pid", []byte(strconv.Itoa(pid)+" "+strconv.Itoa(os.Getpid())), 0o600) // The command matters more than its label.
	_ = stdin.Close()
	stdout.start()
	if stderr != stdout {
		stderr.start()
	}
	exit := await(pid, c)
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
	stdout, err = newCapture("stdout", c.MaxOutput)
	if stderr = stdout; err == nil && !c.MergeOutput {
		stderr, err = newCapture("stderr", c.MaxOutput)
	}
	return stdin, stdout, stderr, err
}

// await waits for the command. If it has to be ended, it waits for its whole group.
func await(pid int, c Command) Exit {
	exit := Exit{PID: pid}
	reaped, signals := reap(pid), readSignals()
	var timeout, grace, poll <-chan time.Time
	if c.Timeout > 0 {
		timeout = time.After(c.Timeout)
	}
	end := func(signal syscall.Signal) {
		_ = syscall.Kill(-pid, signal)
		_ = syscall.Kill(-pid, syscall.SIGCONT) // A stopped process would not see TERM.
		if signal == syscall.SIGKILL {
			poll = nil
			if reaped != nil {
				_ = syscall.Kill(pid, signal) // It may have left its group.
			}
		} else if grace == nil {
			grace, poll = time.After(c.Grace), time.Tick(10*time.Millisecond)
		}
	}
	for reaped != nil || poll != nil && syscall.Kill(-pid, 0) == nil {
		select {
		case status := <-reaped:
			reaped, exit.Code = nil, status.ExitStatus()
			if status.Signaled() {
				exit.Code = 128 + int(status.Signal())
			}
		case <-timeout:
			exit.TimedOut = true
			end(syscall.SIGTERM)
		case signal := <-signals:
			exit.Killed = true
			end(signal)
		case <-grace:
			end(syscall.SIGKILL)
		case <-poll:
		}
	}
	return exit
}

// reap collects every child, because a zombie would count as a member of the
// group, and reports on the one that matters.
func reap(pid int) <-chan syscall.WaitStatus {
	reaped := make(chan syscall.WaitStatus, 1)
	go func() {
		for {
			var status syscall.WaitStatus
			child, err := syscall.Wait4(-1, &status, 0, nil)
			if child == pid {
				reaped <- status
			} else if err != nil && !errors.Is(err, syscall.EINTR) {
				return
			}
		}
	}()
	return reaped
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
