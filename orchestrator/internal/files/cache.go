package files

import (
	"context"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"github.com/brine/brine/orchestrator/internal/journal"
)

// cachedChunks come to 64 MiB at most.
const cachedChunks = 256

// A chunkCache reads each chunk once for all its pieces and all its minions.
// It is only for files that have been checked against their SHA-256, which never change.
type chunkCache struct {
	journal *journal.Journal
	chunks  *lru.Cache[string, []byte]
	reading singleflight.Group
}

func newChunkCache(j *journal.Journal) *chunkCache {
	chunks, _ := lru.New[string, []byte](cachedChunks) // It fails only for a size below 1.
	return &chunkCache{journal: j, chunks: chunks}
}

func (c *chunkCache) get(ctx context.Context, name string) ([]byte, error) {
	if data, cached := c.chunks.Get(name); cached {
		return data, nil
	}
	read, err, _ := c.reading.Do(name, func() (any, error) {
		data, err := c.journal.Chunk(ctx, name)
		if err == nil {
			c.chunks.Add(name, data)
		}
		return data, err
	})
	return read.([]byte), err
}
