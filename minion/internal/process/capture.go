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
	reader, writer *os.File
	file           *os.File
	output         Output
	copied         chan error
}

func newCapture(name string, limit int64) (*capture, error) {
	reader, writer, err := os.Pipe()
	return &capture{name: name, limit: limit, reader: reader, writer: writer, copied: make(chan error, 1)}, err
}

func (c *capture) start() {
	go func() {
		_, err := io.Copy(c, c.reader)
		c.copied <- err
	}()
}

// Write never fails, since that would stall the command. What the limit or a
// full disk refuses is counted as cut.
func (c *capture) Write(data []byte) (int, error) {
	kept := 0
	if c.output.Cut == 0 {
		if c.file == nil {
			c.file, _ = os.OpenFile(c.name, os.O_WRONLY|os.O_CREATE, 0o600)
		}
		kept, _ = c.file.Write(data[:min(int64(len(data)), c.limit-c.output.Kept)])
	}
	c.output.Kept += int64(kept)
	c.output.Cut += int64(len(data) - kept)
	return len(data), nil
}

// finish returns all that was written until the command exited.
func (c *capture) finish() Output {
	_ = c.writer.Close()
	_ = c.reader.SetReadDeadline(time.Now().Add(afterExit))
	if err := <-c.copied; !errors.Is(err, os.ErrDeadlineExceeded) {
		return c.output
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
	return c.output
}
