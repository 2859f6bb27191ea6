package process

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"
)

// afterExit is how long output is awaited from children that outlive the command.
const afterExit = 100 * time.Millisecond

// A capture copies one stream of a command into a file, up to a limit.
type capture struct {
	name           string
	limit          int64
	mask           mask
	reader, writer *os.File
	file           *os.File
	output         Output
	copied         chan error
}

func newCapture(name string, c Command) (*capture, error) {
	reader, writer, err := os.Pipe()
	return &capture{name: name, limit: c.MaxOutput, mask: newMask(c.Mask), reader: reader, writer: writer, copied: make(chan error, 1)}, err
}

func (c *capture) start() {
	go func() {
		_, err := io.Copy(c, c.reader)
		c.copied <- err
	}()
}

// Write never fails, since that would stall the command.
func (c *capture) Write(data []byte) (int, error) {
	c.keep(c.mask.apply(data, false))
	return len(data), nil
}

// keep counts what the limit or a full disk refuses as cut.
func (c *capture) keep(data []byte) {
	if len(data) == 0 {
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

// finish returns all that was written until the command exited.
func (c *capture) finish() Output {
	c.drain()
	c.keep(c.mask.apply(nil, true))
	return c.output
}

func (c *capture) drain() {
	_ = c.writer.Close()
	_ = c.reader.SetReadDeadline(time.Now().Add(afterExit))
	if err := <-c.copied; !errors.Is(err, os.ErrDeadlineExceeded) {
		return
	}
	// Something that the command started still holds the pipe. On a busy
	// machine the command's own last words may be in there too.
	if raw, err := c.reader.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			rest := make([]byte, 1<<20) // The most that a pipe holds.
			if n, _ := syscall.Read(int(fd), rest); n > 0 {
				_, _ = c.Write(rest[:n])
			}
		})
	}
	// A daemon would die of SIGPIPE at its next write, so leave it a reader.
	if null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0); err == nil {
		_, _ = os.StartProcess("/bin/cat", []string{"cat"}, &os.ProcAttr{Dir: "/", Files: []*os.File{c.reader, null, null}})
	}
}
