package process

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"
)

const (
	supervisorName = "brine-supervisor"
	socketFD       = 3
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
	agent := os.NewFile(socketFD, "agent")
	// A command can change its parent, as `renice $PPID` does. The next command must not inherit that.
	for first := inheritance(); serve(agent) && inheritance() == first; {
		if _, err := agent.Write([]byte{0}); err != nil {
			break
		}
	}
	syscall.Exit(0)
}

// serve supervises the agent's next command, and reports whether nothing is left of that.
func serve(agent *os.File) (isClean bool) {
	control := receiveControl()
	if control == nil {
		return false
	}
	defer control.Close() // That says that the command has no supervisor any more.
	var o order
	if json.NewDecoder(agent).Decode(&o) != nil || os.Chdir(o.Folder) != nil { // The agent may have died meanwhile.
		return false
	}
	over := make(chan struct{})
	defer close(over)
	s := supervisor{Command: o.Command, signals: readSignals(control, over), reaped: make(chan reaped)}
	exit, tidied := s.supervise()
	// A torn file does not parse, and so reads as an interruption.
	data, err := json.Marshal(exit)
	if file, failed := os.OpenFile("exit", os.O_WRONLY, 0); err == nil && failed == nil {
		_, _ = file.Write(data)
		_ = file.Close()
	}
	return tidied && s.isAlone() && os.Chdir("/") == nil
}

// receiveControl waits for the next command's control FIFO. It returns nil once the agent has closed the socket.
func receiveControl() *os.File {
	attached := make([]byte, syscall.CmsgSpace(4))
	_, n, _, _, err := syscall.Recvmsg(socketFD, make([]byte, 1), attached, 0)
	if errors.Is(err, syscall.EINTR) {
		return receiveControl()
	}
	messages, _ := syscall.ParseSocketControlMessage(attached[:n]) // Any failure leaves none.
	if len(messages) != 1 {
		return nil
	}
	fds, _ := syscall.ParseUnixRights(&messages[0])
	if len(fds) != 1 {
		return nil
	}
	syscall.CloseOnExec(fds[0])
	_ = syscall.SetNonblock(fds[0], true) // So that it needs no thread of its own.
	return os.NewFile(uintptr(fds[0]), "control")
}

// keepDescriptorsFromCommand covers the socket, and whatever the agent's own parent left open.
func keepDescriptorsFromCommand() {
	syscall.CloseOnExec(socketFD)
	open, _ := os.ReadDir("/dev/fd") // Without it only the socket is known.
	for _, entry := range open {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > socketFD {
			syscall.CloseOnExec(fd)
		}
	}
}

// supervise reports whether it has closed all that it has opened. Where it has not, the exit does that.
func (s *supervisor) supervise() (exit Exit, tidied bool) {
	c := s.Command
	syscall.Umask(c.Umask)
	stdin, stdout, stderr, err := streams(c)
	if err != nil {
		return Exit{Failure: err.Error()}, false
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
		return Exit{Failure: err.Error()}, false
	}
	if Clock() > c.StartBy {
		return Exit{Expired: true}, false
	}
	if c.Background {
		return startInBackground(c, attr), false
	}
	adopt(attr.Sys)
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
	for _, argv := range append(c.Before, c.Argv) {
		pid, err := c.start(argv, attr)
		if err != nil {
			return c.failure(argv, err), false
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
	return exit, stdin.Close() == nil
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

// readSignals reads until the FIFO is closed, or the command is over.
func readSignals(control *os.File, over <-chan struct{}) <-chan syscall.Signal {
	signals := make(chan syscall.Signal)
	go func() {
		signal := make([]byte, 1)
		for {
			if _, err := control.Read(signal); err != nil {
				return
			}
			select {
			case signals <- syscall.Signal(signal[0]):
			case <-over:
				return
			}
		}
	}()
	return signals
}
