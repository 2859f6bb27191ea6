package files

import (
	"context"
	"strconv"
	"testing"
)

func TestAChunkIsReadAtMostTwiceForAllMinions(t *testing.T) {
	reads := map[string]int{}
	cache := newChunkCache(func(_ context.Context, name string) ([]byte, error) {
		reads[name]++
		return []byte(name), nil
	})
	for range 5 {
		for number := range freshChunks + sharedChunks {
			name := strconv.Itoa(number)
			data, err := cache.get(t.Context(), name)
			if err != nil || string(data) != name || reads[name] > 2 {
				t.Fatalf("chunk %s is %q after %d reads: %v", name, data, reads[name], err)
			}
		}
	}
}
