// Package relaycache has a file cross to a site once, however many minions there need it.
//
// A minion is served only the file that a dispatch to it has named. The cache fetches that in the name of a minion
// that waits for it, so the master still decides who may have what. Whenever the cache cannot help, as after a
// restart or with a full disk, a minion's requests go to the master as they are.
package relaycache

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/rs/zerolog"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/transfer"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	maxGrants = 100_000
	// maxWaiting bounds one execution's requests for what has not come yet. It repeats any other.
	maxWaiting = 128
	// maxRequest is far above the size of an honest one, and bounds what is remembered of it.
	maxRequest = 1 << 10
	// progressInterval is how often the master hears that a minion is still fetching, and can forbid that.
	progressInterval = time.Second
)

// Peers are the two sides of a relay.
type Peers interface {
	// Report sends a message to the master, and may wait.
	Report(bus.Message)
	// Order sends one to a minion.
	Order(subject string, data []byte)
}

type grantKey struct {
	minion string
	bus.Execution
}

// A grant is an execution's right to a file.
type grant struct {
	grantKey
	agent string
	file  bus.File
	// last is its latest request, which came at asked.
	last            bus.Report
	asked, reported time.Time
	waiting         []transfer.Piece
}

// A Cache is safe for concurrent use.
type Cache struct {
	dir   string
	limit int64
	log   zerolog.Logger
	ctx   context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup

	mu     sync.Mutex
	peers  Peers
	grants *simplelru.LRU[grantKey, *grant]
	// bypassing are the executions that have asked the master for pieces themselves.
	bypassing *simplelru.LRU[grantKey, struct{}]
	inUse     map[string]*entry // By hash.
}

// Open returns the cache in a folder, which is to hold at most so many bytes.
func Open(dir string, limit int64, log zerolog.Logger) (*Cache, error) {
	c := &Cache{dir: dir, limit: limit, log: log, inUse: map[string]*entry{}}
	c.ctx, c.stop = context.WithCancel(context.Background())
	c.grants, _ = simplelru.NewLRU(maxGrants, func(_ grantKey, g *grant) { // The size is positive.
		if e := c.inUse[g.file.SHA256]; e != nil {
			delete(e.readers, g)
		}
	})
	c.bypassing, _ = simplelru.NewLRU[grantKey, struct{}](maxGrants, nil)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	c.makeRoom()
	return c, nil
}

// Close ends the downloads.
func (c *Cache) Close() {
	c.stop()
	c.tasks.Wait()
}

// Forget ends the grants of some minions.
func (c *Cache) Forget(ids []string) {
	if len(ids) == 0 {
		return
	}
	slices.Sort(ids)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range c.grants.Keys() {
		if _, isAmong := slices.BinarySearch(ids, key.minion); isAmong {
			c.grants.Remove(key)
		}
	}
}

// TakeOrder is shown all that the master sends to minions, and reports whether the cache has taken it.
func (c *Cache) TakeOrder(subject string, data []byte) bool {
	var order bus.Order
	if json, _ := transfer.Split(data); !bytes.Contains(json, []byte(`"file"`)) || bus.Decode(data, &order) != nil {
		return false
	}
	key := grantKey{bus.Sender(subject), order.Execution}
	c.mu.Lock()
	defer c.mu.Unlock()
	g, isGranted := c.grants.Peek(key)
	switch {
	case order.Kind == bus.KindDispatch && order.Dispatch != nil && order.Dispatch.File != nil:
		if file := *order.Dispatch.File; !isGranted && isHash(file.SHA256) && file.Size <= c.limit {
			agent := subject[strings.LastIndex(subject, ".")+1:]
			c.grants.Add(key, &grant{grantKey: key, agent: agent, file: file})
		}
		return false
	case order.Kind != bus.KindFile || order.Piece == nil:
		return false
	case !isGranted: // A relay may have asked for it. A minion of the first release would take a piece for a refusal.
		return !c.bypassing.Contains(key)
	case len(order.Piece.Data) == 0: // The minion is told so itself when it next asks.
		c.grants.Remove(key)
	case c.inUse[g.file.SHA256] != nil:
		c.inUse[g.file.SHA256].asker.Answer(order.Piece, order.Chunk, nil)
	}
	return true
}

func isHash(text string) bool { return len(text) == 64 && strings.Trim(text, "0123456789abcdef") == "" }

// TakeReport is shown all that minions send, and reports whether the cache has taken it.
func (c *Cache) TakeReport(peers Peers, m bus.Message) bool {
	if m.Kind != bus.KindFile && m.Kind != bus.KindReturn {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var report bus.Report
	if m.Kind == bus.KindReturn && c.grants.Len() == 0 || bus.Decode(m.Data, &report) != nil {
		return false
	}
	c.peers = peers
	key := grantKey{m.Minion, report.Execution}
	if g, isGranted := c.grants.Get(key); isGranted && m.Kind == bus.KindFile && c.takeRequest(g, report) {
		return true
	}
	c.grants.Remove(key)
	if m.Kind == bus.KindFile && report.Piece != nil && len(m.Data) <= maxRequest {
		c.bypassing.Add(key, struct{}{})
	}
	return false
}

// takeRequest reports whether the cache will answer a request.
func (c *Cache) takeRequest(g *grant, report bus.Report) bool {
	piece := transfer.Piece{Offset: int64(report.Chunk) * bus.ChunkSize, Length: bus.ChunkSize}
	if report.Piece != nil {
		piece = transfer.Piece{Offset: report.Piece.Offset, Length: report.Piece.Length}
	}
	if !piece.Valid() || piece.Offset >= g.file.Size || report.Agent != g.agent {
		return false
	}
	e := c.use(g.file)
	if e == nil {
		return false
	}
	g.last = report
	g.asked = time.Now()
	if len(g.waiting) < maxWaiting && !slices.ContainsFunc(g.waiting, sameAs(piece)) {
		g.waiting = append(g.waiting, piece)
	}
	e.readers[g] = true
	e.wake()
	return true
}

func sameAs(piece transfer.Piece) func(transfer.Piece) bool {
	return func(other transfer.Piece) bool { return other.Offset == piece.Offset && other.Length == piece.Length }
}

// request returns a request for a piece, as the execution itself would send it now.
func (g *grant) request(piece transfer.Piece) bus.Message {
	report := bus.Report{Versioned: bus.Current(), Execution: g.Execution, Agent: g.agent}
	// The leader needs a reading that the minion's clock has reached, and the two clocks may drift apart.
	report.Clock = g.last.Clock + time.Since(g.asked)*99/100
	report.Chunk = piece.Chunk()
	report.Piece = &piece
	return bus.Message{Kind: bus.KindFile, JID: g.JID, Minion: g.minion, Data: wire.Encode(report)}
}

// makeRoom removes the files that were last used longest ago, and reports whether those in use then fit.
func (c *Cache) makeRoom() bool {
	listed, err := os.ReadDir(c.dir)
	if err != nil {
		return false
	}
	var total int64
	for _, e := range c.inUse {
		total += e.Size
	}
	if total > c.limit {
		return false
	}
	var idle []os.FileInfo
	for _, file := range listed {
		if info, err := file.Info(); err == nil && c.inUse[file.Name()] == nil {
			idle = append(idle, info)
			total += info.Size()
		}
	}
	slices.SortFunc(idle, func(a, b os.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for _, info := range idle {
		if total > c.limit && os.Remove(filepath.Join(c.dir, info.Name())) == nil {
			total -= info.Size()
		}
	}
	return total <= c.limit
}
