package minion

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/minion/internal/ledger"
)

const (
	// stallTime is how long a download may get nowhere, which is far longer than a failover takes.
	stallTime = 10 * time.Minute
	// unclaimedTime is how long a file waits for its dispatch to be sent again.
	unclaimedTime = 10 * time.Minute
)

// filePath is where an execution's file is kept, once it is whole and checked.
func (a *agent) filePath(id bus.Execution) string {
	return filepath.Join(a.cfg.DataDir, filesDir, ledger.Key(id))
}

// fetchFile downloads a dispatch's file, a chunk at a time, unless there is no file or it is already here.
func (a *agent) fetchFile(ctx context.Context, x *execution, d *bus.Dispatch) error {
	if d.File == nil || expired(d) {
		return nil
	}
	path := a.filePath(x.id)
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	file, err := renameio.NewPendingFile(path,
		renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o400))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	var deadline <-chan time.Time
	if d.Deadline > 0 {
		deadline = time.After(time.Duration(d.Deadline))
	}
	hash := sha256.New()
	for number := range d.File.Chunks() {
		data, err := a.fetchChunk(ctx, x, number, deadline)
		if err == nil {
			_, err = io.MultiWriter(file, hash).Write(data)
		}
		if err != nil {
			return fmt.Errorf("its file cannot be fetched: %w", err)
		}
	}
	if got := hex.EncodeToString(hash.Sum(nil)); got != d.File.SHA256 {
		return fmt.Errorf("its file arrived with SHA-256 %s and not %s; give the file again", got, d.File.SHA256)
	}
	time.AfterFunc(unclaimedTime, func() { a.dropUnclaimed(x.id) })
	return file.CloseAtomicallyReplace()
}

func (a *agent) fetchChunk(ctx context.Context, x *execution, number int, deadline <-chan time.Time) ([]byte, error) {
	waits := doubling(time.Second, 16*time.Second, 0)
	for began := time.Now(); time.Since(began) < stallTime; {
		a.report(bus.KindFile, bus.Report{Execution: x.id, Chunk: number})
		for again := time.After(waits.NextBackOff()); again != nil; {
			select {
			case order := <-x.chunks:
				if order.Chunk == number && len(order.Data) == 0 {
					return nil, errors.New("the master no longer has it, or has written this call off")
				} else if order.Chunk == number {
					return order.Data, nil
				}
			case <-again:
				again = nil
			case signal := <-x.signals:
				return nil, fmt.Errorf("ended by signal %d", signal)
			case <-deadline:
				return nil, errors.New("the call's deadline has passed; raise it")
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
	}
	return nil, fmt.Errorf("no master has answered for %s", stallTime)
}

// takeChunk passes a chunk on to its download. If the download is busy, the chunk is dropped and asked for again.
func (a *agent) takeChunk(order bus.Order) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if x := a.executions[order.Execution]; x != nil {
		select {
		case x.chunks <- order:
		default:
		}
	}
}

func (a *agent) dropUnclaimed(id bus.Execution) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.executions[id] == nil && !a.stopping {
		_ = os.Remove(a.filePath(id)) // It has usually gone with its call.
	}
}
