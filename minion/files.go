package minion

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/transfer"
	"github.com/brine/brine/minion/internal/cache"
	"github.com/brine/brine/minion/internal/ledger"
	"github.com/brine/brine/minion/internal/managed"
)

const (
	// stallTime is how long a download may get nowhere, which is far longer than a failover takes.
	stallTime = 10 * time.Minute
	// unclaimedTime is how long a file waits for its dispatch to be sent again.
	unclaimedTime = 10 * time.Minute
	// partialSuffix marks a file that is being downloaded.
	partialSuffix = ".part"
)

// filePath is where an execution's file is kept, once it is whole and checked.
func (a *agent) filePath(id bus.Execution) string {
	return filepath.Join(a.cfg.DataDir, filesDir, ledger.Key(id))
}

func (a *agent) store() managed.Store { return managed.Store(a.cfg.DataDir) }

func (a *agent) cache() cache.Cache {
	return cache.Cache{Dir: filepath.Join(a.cfg.DataDir, "cache"), Limit: *a.cfg.MaxFileCache}
}

// fetchFile downloads a dispatch's file, unless there is no file or it is already here.
// If the agent stops meanwhile, the next agent goes on from what has come.
func (a *agent) fetchFile(ctx context.Context, x *execution, d *bus.Dispatch) error {
	if d.File == nil || expired(d) {
		return nil
	}
	path := a.filePath(x.id)
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	if a.cache().Take(d.File.SHA256, path) {
		time.AfterFunc(unclaimedTime, func() { a.dropUnclaimed(x.id) })
		return nil
	}
	file, err := os.OpenFile(path+partialSuffix, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	err = a.complete(ctx, x, d, file)
	if err == nil {
		err = file.Sync()
	}
	if err != nil {
		if ctx.Err() == nil {
			_ = os.Remove(file.Name()) // Otherwise the next agent removes it.
		}
		return err
	}
	time.AfterFunc(unclaimedTime, func() { a.dropUnclaimed(x.id) })
	err = errors.Join(os.Rename(file.Name(), path), file.Chmod(0o400)) // A partial file must stay writable.
	if err == nil {
		a.cache().Keep(d.File.SHA256, path)
	}
	return err
}

// complete downloads the rest of a file, and checks all of it.
func (a *agent) complete(ctx context.Context, x *execution, d *bus.Dispatch, file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	have := min(info.Size(), d.File.Size) / transfer.Unit * transfer.Unit
	digest, err := a.download(ctx, x, d, file, have)
	if err == nil && digest != d.File.SHA256 && have > 0 { // A loss of power may have damaged the first part.
		digest, err = a.download(ctx, x, d, file, 0)
	}
	if err != nil {
		return fmt.Errorf("its file cannot be fetched: %w", err)
	}
	if digest != d.File.SHA256 {
		return fmt.Errorf("its file arrived with SHA-256 %s and not %s; give the file again", digest, d.File.SHA256)
	}
	return nil
}

// download writes a file from an offset on, and returns the SHA-256 of the whole.
func (a *agent) download(
	ctx context.Context, x *execution, d *bus.Dispatch, file *os.File, from int64,
) (digest string, err error) {
	hash := sha256.New()
	if _, err := io.Copy(hash, io.NewSectionReader(file, 0, from)); err != nil {
		return "", err
	}
	if err := file.Truncate(from); err != nil {
		return "", err
	}
	asker := &transfer.Asker{Patience: stallTime, Ask: func(piece transfer.Piece) error {
		a.report(bus.KindFile, bus.Report{Execution: x.id, Chunk: piece.Chunk(), Piece: &piece})
		return nil
	}}
	a.mu.Lock()
	x.download = asker
	a.mu.Unlock()

	ctx, stop := untilEnded(ctx, x, time.Duration(d.Deadline))
	out := io.MultiWriter(io.NewOffsetWriter(file, from), hash)
	err = transfer.Move(ctx, from, d.File.Size, asker.Exchange, func(data []byte) error {
		_, err := out.Write(data)
		return err
	})
	if errors.Is(err, transfer.ErrGone) {
		err = errors.New("the master no longer has it, or has written this call off")
	}
	return hex.EncodeToString(hash.Sum(nil)), cmp.Or(stop(), err)
}

// untilEnded returns a context that ends with a signal to the execution, or after a deadline if there is one.
// Its stop function returns which of those has come, if either has.
func untilEnded(ctx context.Context, x *execution, deadline time.Duration) (_ context.Context, stop func() error) {
	ctx, cancel := context.WithCancel(ctx)
	var overdue <-chan time.Time
	if deadline > 0 {
		overdue = time.After(deadline)
	}
	ended := make(chan error, 1)
	go func() {
		defer cancel()
		select {
		case signal := <-x.signals:
			ended <- fmt.Errorf("ended by signal %d", signal)
		case <-overdue:
			ended <- errors.New("the call's deadline has passed; raise it")
		case <-ctx.Done():
			ended <- nil
		}
	}()
	return ctx, func() error {
		cancel()
		return <-ended
	}
}

// takePiece passes the master's answer on to its download.
func (a *agent) takePiece(order bus.Order) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if x := a.executions[order.Execution]; x != nil && x.download != nil {
		x.download.Answer(order.Piece, order.Chunk, order.Data)
	}
}

// dropUnlessResumed removes a partial file that an earlier agent left, unless a dispatch soon has it written to again.
func dropUnlessResumed(path string) {
	found := time.Now()
	time.AfterFunc(unclaimedTime, func() {
		if info, err := os.Stat(path); err == nil && info.ModTime().Before(found) {
			_ = os.Remove(path) // The next start tries again.
		}
	})
}

func (a *agent) dropUnclaimed(id bus.Execution) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.executions[id] == nil && !a.stopping {
		_ = os.Remove(a.filePath(id)) // It has usually gone with its call.
	}
}
