package process

import (
	"encoding/json"
	"io"
	"os"
	"os/signal"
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
	keepDescriptorsFromCommand()
	resetSignals()
	// The command may outlive a SIGHUP that goes to the whole service.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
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

// keepDescriptorsFromCommand covers the control FIFO, and whatever the agent's own parent left open.
func keepDescriptorsFromCommand() {
	syscall.CloseOnExec(controlFD)
	open, _ := os.ReadDir("/dev/fd") // Without it only the FIFO is known.
	for _, entry := range open {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > controlFD {
			syscall.CloseOnExec(fd)
		}
	}
}

func supervise(c Command) Exit {
	syscall.Umask(c.Umask)
	stdin, stdout, stderr, err := streams(c)
	if err != nil {
		return Exit{Failure: err.Error()}
	}
	attr := &syscall.ProcAttr{
		Dir:   c.Dir,
		Env:   c.Env,
		Files: []uintptr{stdin.Fd(), stdout.writer.Fd(), stderr.writer.Fd()},
		Sys:   &syscall.SysProcAttr{Setpgid: true, Credential: c.User},
	}
	for _, pipe := range []*os.File{stdin, stdout.writer, stderr.writer} {
		// Or another user could not open /dev/stderr. Only a process that has a pipe can reach it.
		_ = pipe.Chmod(0o666)
	}
	if err := os.Rename("unstarted", "pid"); err != nil {
		return Exit{Failure: err.Error()}
	}
	if Clock() > c.StartBy {
		return Exit{Expired: true}
	}
	if c.Background {
		return startInBackground(c, attr)
	}
	adopt(attr.Sys)
	s := supervisor{Command: c, signals: readSignals(), reaped: make(chan reaped)}
	if c.Timeout > 0 {
		s.timeout = time.After(c.Timeout)
	}
	captures := []*capture{stdout}
	if stderr != stdout {
		captures = append(captures, stderr)
	}
	for _, capture := range captures {
		capture.start()
	}
	var exit Exit
	for _, argv := range append(c.Before, c.Argv) {
		pid, err := c.start(argv, attr)
		if err != nil {
			return c.failure(argv, err)
		}
		// The command matters more than its label.
		_ = os.WriteFile("pid", []byte(strconv.Itoa(pid)+" "+strconv.Itoa(os.Getpid())), 0o600)
		exit = s.await(pid)
		if exit.Code != 0 || exit.cutShort() {
			break
		}
	}
	s.awaitOutput(captures, exit.cutShort())
	exit.Stdout = stdout.finish()
	if stderr != stdout {
		exit.Stderr = stderr.finish()
	}
	return exit
}

func (c Command) start(argv []string, attr *syscall.ProcAttr) (pid int, err error) {
	path := argv[0]
	if c.Self {
		path = Self()
	}
	return syscall.ForkExec(path, argv, attr)
}

func (c Command) failure(argv []string, err error) Exit {
	return Exit{Failure: "start " + argv[0] + " in " + c.Dir + ": " + err.Error()}
}

// startInBackground leaves the command in a session of its own, with nothing to read and nowhere to write.
func startInBackground(c Command, attr *syscall.ProcAttr) Exit {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return Exit{Failure: err.Error()}
	}
	defer null.Close()
	attr.Files = []uintptr{null.Fd(), null.Fd(), null.Fd()}
	attr.Sys = &syscall.SysProcAttr{Setsid: true, Credential: c.User}
	pid, err := c.start(c.Argv, attr)
	if err != nil {
		return c.failure(c.Argv, err)
	}
	return Exit{PID: pid}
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
	stderr = stdout
	if err == nil && !c.MergeOutput {
		stderr, err = newCapture("stderr", c)
	}
	return stdin, stdout, stderr, err
}

func readSignals() <-chan syscall.Signal {
	signals := make(chan syscall.Signal)
	_ = syscall.SetNonblock(controlFD, true) // So that it needs no thread of its own.
	control := os.NewFile(controlFD, "control")
	go func() {
		signal := make([]byte, 1)
		for {
			if _, err := control.Read(signal); err != nil {
				select {} // Closing it would say that the supervisor is dead.
			}
			signals <- syscall.Signal(signal[0])
		}
	}()
	return signals
}
