// Package process runs a command under a supervisor, so that the command and
// its result outlive the agent.
//
// The supervisor is this same program started under another name, and any
// program that imports the package can serve as one. It has one command at a
// time, enforces that command's limits, and leaves these files in the command's folder:
//
//	control          a FIFO that it reads signals from; it has a reader only while a supervisor has the command
//	unstarted        there from before the agent commits to the command until just before its exec
//	pid              the command's process id, which is also its group's, and the supervisor's, which is its session's
//	stdout, stderr   the output so far, if there is any
//	exit             the [Exit], written last over blanks
package process

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

var (
	// ErrExpired means that the command was not started, because StartBy had passed.
	ErrExpired = errors.New("too late to start")
	// ErrUnstarted means that the command's supervisor is gone and never got to it.
	// Nothing is synced, so only in the same folder and the same boot is that a proof.
	ErrUnstarted = errors.New("it was never started")
	// ErrInterrupted means that the command may have started, and its result is lost.
	ErrInterrupted = errors.New("the supervisor died")
)

// A Command is a program to run, and its limits.
type Command struct {
	Argv []string `json:"argv"`
	// Before are programs that run first, in order, and must each succeed.
	Before [][]string `json:"before,omitempty"`
	// Self runs this very program, with Argv[0] for its name.
	Self bool `json:"self,omitempty"`
	// Background starts it, and neither waits for it nor keeps its output.
	Background bool `json:"background,omitempty"`

	Env   []string            `json:"env"`
	Dir   string              `json:"dir"`
	Umask int                 `json:"umask"`
	Stdin string              `json:"stdin,omitempty"`
	User  *syscall.Credential `json:"user,omitempty"`
	// Mask has texts that are blanked out of the output before it reaches the disk.
	Mask []string `json:"mask,omitempty"`
	// MergeOutput sends stderr to stdout.
	MergeOutput bool `json:"merge_output,omitempty"`
	// Discard keeps none of the output, and does not count it as cut.
	Discard bool `json:"discard,omitempty"`
	// MaxOutput is how many bytes of each stream are kept.
	MaxOutput int64 `json:"max_output"`
	// Timeout, if set, is when the command is ended, with all that it has started.
	Timeout time.Duration `json:"timeout,omitempty"`
	// Grace is how long they have between TERM and KILL.
	Grace time.Duration `json:"grace"`
	// Fragile names programs that must be left to finish. If there are any, only the command itself gets TERM,
	// even for a KILL. After Grace its other descendants get KILL, and after twice that, all do.
	Fragile []string `json:"fragile,omitempty"`
	// Killer is run as kill(1) is, to reach processes that the supervisor may not signal.
	Killer []string `json:"killer,omitempty"`
	// StartBy is the reading of [Clock] after which the command must not start.
	StartBy time.Duration `json:"start_by"`
}

// An Exit is how a command ended.
type Exit struct {
	PID int `json:"pid"`
	// Code is the exit status, or 128 plus the signal that ended it.
	Code     int  `json:"code"`
	TimedOut bool `json:"timed_out,omitempty"`
	Killed   bool `json:"killed,omitempty"`
	Expired  bool `json:"expired,omitempty"`
	// Survivors are the first few processes that could not be ended.
	Survivors []int `json:"survivors,omitempty"`
	// Failure is why it could not be started.
	Failure string `json:"failure,omitempty"`
	Stdout  Output `json:"stdout"`
	Stderr  Output `json:"stderr"`
}

func (e Exit) cutShort() bool { return e.TimedOut || e.Killed }

// Output is what a command wrote to one stream.
type Output struct {
	Data []byte `json:"-"`
	Kept int64  `json:"kept"`
	// Cut is how many more bytes it wrote.
	Cut int64 `json:"cut,omitempty"`
	// Open says that a process still held the stream when the wait for it ended. What that writes later is lost.
	Open bool `json:"open,omitempty"`
}

// A Process is a supervised command, running or not.
type Process struct {
	dir  string
	gone chan struct{} // Closed when the supervisor has done with it; nil if that is not our child.
}

// Prepare makes the folder for a command.
func Prepare(dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	// Room for the exit is taken now, in case the command fills the disk.
	return errors.Join(
		os.WriteFile(filepath.Join(dir, "exit"), bytes.Repeat([]byte{' '}, 512), 0o600),
		os.WriteFile(filepath.Join(dir, "unstarted"), nil, 0o600))
}

// Start runs a command in a folder that [Prepare] has made.
func Start(dir string, c Command) (*Process, error) {
	folder, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	orders, err := json.Marshal(order{folder, c})
	if err != nil {
		return nil, err
	}
	// The FIFO is opened here and handed over, so that it never lacks a reader
	// while a supervisor might yet start the command.
	path := filepath.Join(dir, "control")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		return nil, fmt.Errorf("make %s: %w", path, err)
	}
	control, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer control.Close()
	supervisor, err := engage(control)
	if err != nil {
		return nil, fmt.Errorf("start a supervisor: %w", err)
	}
	p := &Process{dir, make(chan struct{})}
	go func() {
		supervisor.carryOut(orders) // The command's folder says how it went.
		close(p.gone)
	}()
	return p, nil
}

// Attach returns the command that an earlier agent started in dir.
func Attach(dir string) *Process { return &Process{dir: dir} }

// PID returns the command's process id, or 0 if it has not started.
func (p *Process) PID() int {
	group, _ := p.ids()
	return group
}

func (p *Process) ids() (group, session int) {
	text, _ := os.ReadFile(filepath.Join(p.dir, "pid"))
	_, _ = fmt.Sscan(string(text), &group, &session) // They stay 0 until it is written.
	return group, session
}

// Wait waits for the command, passing it any SIGTERM or SIGKILL from signals.
// If the context ends first, the command goes on.
func (p *Process) Wait(ctx context.Context, signals <-chan syscall.Signal) (Exit, error) {
	var poll <-chan time.Time
	if p.gone == nil {
		poll = time.Tick(50 * time.Millisecond)
	}
	for alive := p.gone != nil || p.tell(nil); alive; {
		select {
		case <-ctx.Done():
			return Exit{}, ctx.Err()
		case signal := <-signals:
			p.tell([]byte{byte(signal & 0xff)})
		case <-poll:
			alive = p.tell(nil)
		case <-p.gone:
			alive = false
		}
	}
	exit, err := p.result()
	// The caller will give up the command's slot, so nothing of it may go on unwatched.
	if errors.Is(err, ErrInterrupted) && exit.PID == 0 {
		if group, session := p.ids(); group > 1 && orphaned(group, session) {
			_ = syscall.Kill(-group, syscall.SIGKILL)
		}
	}
	return exit, err
}

// tell writes to the supervisor, and reports whether it may be alive.
func (p *Process) tell(message []byte) bool {
	control, err := os.OpenFile(filepath.Join(p.dir, "control"), os.O_WRONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return !errors.Is(err, syscall.ENXIO) && !errors.Is(err, fs.ErrNotExist)
	}
	defer control.Close()
	// A folder that was copied may have a plain file in the FIFO's place.
	if info, err := control.Stat(); err == nil && info.Mode()&fs.ModeNamedPipe == 0 {
		return false
	}
	_, _ = control.Write(message)
	return true
}

func (p *Process) result() (exit Exit, err error) {
	data, err := os.ReadFile(filepath.Join(p.dir, "exit"))
	if err != nil || json.Unmarshal(data, &exit) != nil {
		if _, err := os.Stat(filepath.Join(p.dir, "unstarted")); err == nil {
			return exit, ErrUnstarted
		}
		return exit, ErrInterrupted
	}
	switch {
	case exit.Expired:
		return exit, ErrExpired
	case exit.Failure != "":
		return exit, errors.New(exit.Failure)
	}
	for name, out := range map[string]*Output{"stdout": &exit.Stdout, "stderr": &exit.Stderr} {
		if out.Kept == 0 {
			continue
		}
		// Nothing here is synced, so a power cut may have kept the exit and lost output.
		out.Data, err = os.ReadFile(filepath.Join(p.dir, name))
		if err != nil || int64(len(out.Data)) != out.Kept {
			return exit, ErrInterrupted
		}
	}
	return exit, nil
}
