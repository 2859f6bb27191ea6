package process

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"
)

// Starting a supervisor costs more than most commands do. So one whose command has left no process behind stands by
// for the next, which in a batch of several calls or guards comes within moments.
//
// The agent and a supervisor share a socket. For each command the agent sends one byte with the control FIFO
// attached, and then an [order]. The supervisor answers with one byte if it stands by, and otherwise exits.
// It also exits when the socket is closed, so none stands by without its agent.
const (
	standbyTime = 10 * time.Second
	maxStandby  = 2
)

// An order is a command, and the folder that [Prepare] has made for it.
type order struct {
	Folder  string  `json:"folder"`
	Command Command `json:"command"`
}

// A supervisorLink is the agent's end of the socket.
type supervisorLink struct {
	socket    *os.File
	exited    chan struct{}
	dismissal *time.Timer // Set while it stands by.
}

var standby struct {
	sync.Mutex
	links []*supervisorLink
}

// engage hands a command's control FIFO to a supervisor that stands by, or to a new one.
func engage(control *os.File) (*supervisorLink, error) {
	for link := takeStandby(); link != nil; link = takeStandby() {
		if link.handOver(control) == nil {
			return link, nil
		}
	}
	link, err := startSupervisor()
	if err != nil {
		return nil, err
	}
	return link, link.handOver(control)
}

func takeStandby() *supervisorLink {
	standby.Lock()
	defer standby.Unlock()
	if len(standby.links) == 0 {
		return nil
	}
	link := standby.links[len(standby.links)-1]
	standby.links = standby.links[:len(standby.links)-1]
	link.dismissal.Stop()
	return link
}

func (l *supervisorLink) standBy() {
	standby.Lock()
	defer standby.Unlock()
	if len(standby.links) == maxStandby {
		_ = l.socket.Close()
		return
	}
	standby.links = append(standby.links, l)
	l.dismissal = time.AfterFunc(standbyTime, func() {
		standby.Lock()
		defer standby.Unlock()
		if i := slices.Index(standby.links, l); i >= 0 {
			standby.links = slices.Delete(standby.links, i, i+1)
			_ = l.socket.Close()
		}
	})
}

func startSupervisor() (*supervisorLink, error) {
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	supervisor := &exec.Cmd{
		Path:        Self(),
		Args:        []string{supervisorName},
		Dir:         "/",
		Env:         []string{"GOMAXPROCS=1"},
		ExtraFiles:  []*os.File{theirs},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := supervisor.Start(); err != nil {
		return nil, errors.Join(err, ours.Close())
	}
	link := &supervisorLink{socket: ours, exited: make(chan struct{})}
	go func() {
		_ = supervisor.Wait() // Its commands' folders say how they went.
		close(link.exited)
	}()
	return link, nil
}

func socketPair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock() // No other process may inherit either end.
	defer syscall.ForkLock.RUnlock()
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	syscall.CloseOnExec(ends[0])
	syscall.CloseOnExec(ends[1])
	_ = syscall.SetNonblock(ends[0], true) // So that a wait needs no thread of its own.
	return os.NewFile(uintptr(ends[0]), "supervisor"), os.NewFile(uintptr(ends[1]), "agent"), nil
}

// handOver sends the FIFO, which counts as its reader while it is on its way. A failure ends the link.
func (l *supervisorLink) handOver(control *os.File) error {
	raw, err := l.socket.SyscallConn()
	var sendErr error
	if err == nil {
		err = raw.Control(func(socket uintptr) {
			sendErr = syscall.Sendmsg(int(socket), []byte{0}, syscall.UnixRights(int(control.Fd())), nil, 0)
		})
	}
	if err == nil && sendErr == nil {
		return nil
	}
	return errors.Join(err, sendErr, l.socket.Close())
}

// carryOut sends an order, and returns once the supervisor has done with it or has died.
func (l *supervisorLink) carryOut(order []byte) {
	_, err := l.socket.Write(order)
	if err == nil {
		_, err = l.socket.Read(make([]byte, 1))
	}
	if err == nil {
		l.standBy()
		return
	}
	_ = l.socket.Close()
	<-l.exited
}
