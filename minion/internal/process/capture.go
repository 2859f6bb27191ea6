package process

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"
)

// A process that outlives the command may hold its streams: a filter that has more to write, or a daemon.
const (
	// quietTime is how long all streams must be silent for that to be taken for a daemon.
	quietTime = 2 * time.Second
	// flowTime is the longest wait for output that keeps coming.
	flowTime = 30 * time.Second
)

// A capture copies one stream of a command into a file, up to a limit.
type capture struct {
	name           string
	limit          int64
	discard        bool
	mask           mask
	reader, writer *os.File
	file           *os.File
	output         Output
	wrote          chan struct{} // Has a value once output has come.
	stopped        chan struct{} // Closed at the stream's end, or at its read deadline.
	err            error         // Why it stopped.
}

func newCapture(name string, c Command) (*capture, error) {
	reader, writer, err := os.Pipe()
	return &capture{
		name:    name,
		limit:   c.MaxOutput,
		discard: c.Discard,
		mask:    newMask(c.Mask),
		reader:  reader,
		writer:  writer,
		wrote:   make(chan struct{}, 1),
		stopped: make(chan struct{}),
	}, err
}

func (c *capture) start() {
	go func() {
		_, c.err = io.Copy(c, c.reader)
		close(c.stopped)
	}()
}

// Write never fails, since that would stall the command.
func (c *capture) Write(data []byte) (int, error) {
	c.keep(c.mask.apply(data, false))
	select {
	case c.wrote <- struct{}{}:
	default:
	}
	return len(data), nil
}

// keep counts what the limit or a full disk refuses as cut.
func (c *capture) keep(data []byte) {
	if len(data) == 0 || c.discard {
		return
	}
	kept := 0
	if c.output.Cut == 0 {
		if c.file == nil {
			c.file, _ = os.OpenFile(c.name, os.O_WRONLY|os.O_CREATE, 0o600)
		}
		kept, _ = c.file.Write(data[:min(int64(len(data)), c.limit-c.output.Kept)])
	}
	c.output.Kept += int64(kept)
	c.output.Cut += int64(len(data) - kept)
}

// awaitOutput waits, once the command has exited, for the end of its one or two streams while output still flows.
func (s *supervisor) awaitOutput(captures []*capture, cutShort bool) {
	for _, c := range captures {
		_ = c.writer.Close()
	}
	if cutShort { // All that could write has been ended.
		return
	}
	first := captures[0]
	last := captures[len(captures)-1]
	quiet := time.NewTimer(quietTime)
	bound := time.After(flowTime)
	for _, c := range captures {
		for open := true; open; {
			select {
			case <-c.stopped:
				open = false
			case <-first.wrote:
				quiet.Reset(quietTime)
			case <-last.wrote:
				quiet.Reset(quietTime)
			case <-quiet.C:
				return
			case <-bound:
				return
			case <-s.timeout:
				return
			case <-s.signals:
				return
			}
		}
	}
}

// finish returns all that has been written by now, and closes the stream.
func (c *capture) finish() Output {
	_ = c.reader.SetReadDeadline(time.Now())
	<-c.stopped
	if errors.Is(c.err, os.ErrDeadlineExceeded) && !c.readRest() {
		c.output.Open = !c.discard
		c.leaveReader()
	}
	c.keep(c.mask.apply(nil, true))
	_ = c.reader.Close()
	_ = c.file.Close() // It may be nil. The agent checks the size of what was written.
	return c.output
}

// readRest takes what the pipe holds, and reports whether that is the end of the stream.
func (c *capture) readRest() (ended bool) {
	raw, err := c.reader.SyscallConn()
	if err != nil {
		return false
	}
	_ = raw.Control(func(fd uintptr) {
		rest := make([]byte, 1<<20) // The most that a pipe holds.
		for range 2 {
			n, _ := syscall.Read(int(fd), rest)
			ended = n == 0
			if n > 0 {
				_, _ = c.Write(rest[:n])
			}
		}
	})
	return ended
}

// leaveReader spares a daemon from dying of SIGPIPE at its next write.
func (c *capture) leaveReader() {
	if null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0); err == nil {
		attr := &os.ProcAttr{Dir: "/", Files: []*os.File{c.reader, null, null}}
		_, _ = os.StartProcess("/bin/cat", []string{"cat"}, attr)
	}
}
