package relaycache

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/transfer"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	// idleTime is how long a file stays in use after the last request. Its next use checks it again.
	idleTime = time.Minute
	// patience is how long one piece may take, which is far longer than a failover takes.
	patience = 10 * time.Minute
)

var errIdle = errors.New("no minion asks for it")

// An entry is a file that is in use. The cache's lock covers it.
type entry struct {
	bus.File
	path    string
	asker   transfer.Asker
	have    int64 // How much of it can be served.
	readers map[*grant]bool
	woken   chan struct{}
}

func (e *entry) wake() {
	select {
	case e.woken <- struct{}{}:
	default:
	}
}

// use returns a file's entry, or nil if there is no room for it.
func (c *Cache) use(file bus.File) *entry {
	if e := c.inUse[file.SHA256]; e != nil {
		return e
	}
	e := &entry{File: file, path: filepath.Join(c.dir, file.SHA256)}
	c.inUse[file.SHA256] = e
	if !c.makeRoom() {
		delete(c.inUse, file.SHA256)
		return nil
	}
	e.readers = map[*grant]bool{}
	e.woken = make(chan struct{}, 1)
	e.asker.Patience = patience
	e.asker.Ask = func(piece transfer.Piece) error { return c.ask(e, piece) }
	c.tasks.Go(func() { c.release(e, c.keep(e)) })
	return e
}

// keep fills and serves a file, and returns why it has stopped.
func (c *Cache) keep(e *entry) error {
	file, err := os.OpenFile(e.path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	tasks, ctx := errgroup.WithContext(c.ctx)
	tasks.Go(func() error { return c.fill(ctx, e, file) })
	tasks.Go(func() error { return c.serve(ctx, e, file) })
	return tasks.Wait()
}

// release ends a file's use. After a fault, the minions that were being served go to the master.
func (c *Cache) release(e *entry, why error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	isFault := !errors.Is(why, errIdle) && c.ctx.Err() == nil
	if isFault {
		c.log.Warn().Err(why).Str("sha256", e.SHA256).Msg("cannot cache a file, so minions fetch it themselves")
		for g := range e.readers {
			c.grants.Remove(g.grantKey)
		}
	}
	if isFault || e.have < e.Size {
		_ = os.Remove(e.path) // Otherwise its next use finds it wrong.
	} else {
		_ = os.Chtimes(e.path, time.Time{}, time.Now()) // Otherwise it only goes sooner.
	}
	delete(c.inUse, e.SHA256)
}

func (c *Cache) advance(e *entry, have int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e.have = have
	e.wake()
}

// fill downloads the file, unless an intact copy is there. Minions check what they are sent meanwhile themselves.
func (c *Cache) fill(ctx context.Context, e *entry, file *os.File) error {
	if found, err := bus.Identify(file); err == nil && found == e.File {
		c.advance(e, e.Size)
		return nil
	}
	if err := file.Truncate(0); err != nil {
		return err
	}
	var have int64
	err := transfer.Move(ctx, 0, e.Size, e.asker.Exchange, func(data []byte) error {
		if _, err := file.WriteAt(data, have); err != nil {
			return err
		}
		have += int64(len(data))
		c.advance(e, have)
		return nil
	})
	if err != nil {
		return err
	}
	found, err := bus.Identify(file)
	if err == nil && found != e.File {
		err = errors.New("it has been stored with another hash")
	}
	return err
}

// ask sends a request in the name of the minion that has asked last. With none, the asker tries again later.
func (c *Cache) ask(e *entry, piece transfer.Piece) error {
	c.mu.Lock()
	var sponsor *grant
	for g := range e.readers {
		if sponsor == nil || g.asked.After(sponsor.asked) {
			sponsor = g
		}
	}
	if sponsor == nil {
		c.mu.Unlock()
		return nil
	}
	request := sponsor.request(piece)
	peers := c.peers
	c.mu.Unlock()
	peers.Report(request)
	return nil
}

// An answer is one that can be given now.
type answer struct {
	subject string
	order   bus.Order
	piece   transfer.Piece
	// whole is for a minion of the first release, which knows only chunks.
	whole bool
}

// serve answers requests as their pieces come.
func (c *Cache) serve(ctx context.Context, e *entry, file io.ReaderAt) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(idleTime):
			return errIdle
		case <-e.woken:
		}
		peers, answers, progress := c.takeDue(e)
		for _, a := range answers {
			data := make([]byte, min(int64(a.piece.Length), e.Size-a.piece.Offset))
			if n, err := file.ReadAt(data, a.piece.Offset); n < len(data) {
				return err
			}
			if a.whole {
				a.order.Data = data
			} else {
				a.order.Piece = &transfer.Piece{Offset: a.piece.Offset, Length: a.piece.Length, Data: data}
			}
			peers.Order(a.subject, wire.Encode(a.order))
		}
		for _, request := range progress {
			peers.Report(request)
		}
	}
}

// takeDue returns the answers that can be given, and a request of one byte for each minion whose progress is due.
func (c *Cache) takeDue(e *entry) (peers Peers, answers []answer, progress []bus.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for g := range e.readers {
		if len(g.waiting) > 0 && g.asked.Sub(g.reported) >= progressInterval {
			g.reported = g.asked
			progress = append(progress, g.request(transfer.Piece{Offset: g.waiting[0].Offset, Length: 1}))
		}
		g.waiting = slices.DeleteFunc(g.waiting, func(piece transfer.Piece) bool {
			if min(piece.Offset+int64(piece.Length), e.Size) > e.have {
				return false
			}
			order := bus.Order{Versioned: bus.Current(), Kind: bus.KindFile, Execution: g.Execution}
			order.Chunk = piece.Chunk()
			subject := bus.OrderSubject(g.minion, g.agent)
			answers = append(answers, answer{subject, order, piece, g.last.Piece == nil})
			return true
		})
	}
	return c.peers, answers, progress
}
