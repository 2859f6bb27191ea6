package files

import (
	"context"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"
)

const (
	// freshChunks are the windows of two transfers, 8 MiB.
	freshChunks = 32
	// sharedChunks come to 56 MiB at most.
	sharedChunks = 224
)

// A chunkCache reads each chunk at most twice for all its pieces and all its minions.
// It is only for files that have been checked against their SHA-256, which never change.
//
// A chunk is kept for long only once a second read has shown that to be of use. So a file that passes once, or to
// minions that keep pace with each other, does not fill the cache.
type chunkCache struct {
	read          func(ctx context.Context, name string) ([]byte, error)
	fresh, shared *lru.Cache[string, []byte]
	// dropped names the chunks that a full cache would still have.
	dropped *lru.Cache[string, struct{}]
	reading singleflight.Group
}

func newChunkCache(read func(ctx context.Context, name string) ([]byte, error)) *chunkCache {
	c := &chunkCache{read: read}
	// These fail only for a size below 1.
	c.dropped, _ = lru.New[string, struct{}](sharedChunks)
	c.shared, _ = lru.New[string, []byte](sharedChunks)
	c.fresh, _ = lru.NewWithEvict(freshChunks, func(name string, _ []byte) { c.dropped.Add(name, struct{}{}) })
	return c
}

func (c *chunkCache) get(ctx context.Context, name string) ([]byte, error) {
	if data, cached := c.fresh.Get(name); cached {
		return data, nil
	}
	if data, cached := c.shared.Get(name); cached {
		return data, nil
	}
	read, err, _ := c.reading.Do(name, func() (any, error) {
		data, err := c.read(ctx, name)
		switch {
		case err != nil:
		case c.dropped.Remove(name):
			c.shared.Add(name, data)
		default:
			c.fresh.Add(name, data)
		}
		return data, err
	})
	return read.([]byte), err
}
