package journal

import (
	"context"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/brine/brine/bus"
)

const chunkPrefix = "return."

// ChunkName names one chunk of something that an owner has: a job's return, or one of the files.
func ChunkName(owner, name string, number int) string {
	return fmt.Sprintf("%s.%s.%d", owner, bus.Escape(name), number)
}

// ChunkFilter matches all the chunks that have an owner and a name.
func ChunkFilter(owner, name string) string { return owner + "." + bus.Escape(name) + ".*" }

// PutChunk syncs a chunk. It is safe for concurrent use.
func (j *Journal) PutChunk(ctx context.Context, name string, data []byte) error {
	header := nats.Header{formatHeader: {strconv.Itoa(FirstFormat)}}
	_, err := j.publish(ctx, &nats.Msg{Subject: chunkPrefix + name, Data: data, Header: header})
	return err
}

// Chunks yields the chunks that match a filter, each with its name for a subject.
func (j *Journal) Chunks(ctx context.Context, filter string) iter.Seq2[Record, error] {
	return chunks(oneByOne(ctx, j.returns, chunkPrefix+filter, 0))
}

func chunks(from messages) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for m, err := range from {
			var chunk Record
			if err == nil {
				chunk = Record{Subject: strings.TrimPrefix(m.Subject, chunkPrefix), Data: m.Data}
			}
			if !yield(chunk, err) {
				return
			}
		}
	}
}

// ChunkNumbers returns the numbers of the chunks that are stored under an owner and a name.
func (j *Journal) ChunkNumbers(ctx context.Context, owner, name string) (map[int]bool, error) {
	prefix := fmt.Sprintf("%s%s.%s.", chunkPrefix, owner, bus.Escape(name))
	subjects, err := j.subjectsIn(ctx, returnsStream, prefix, "*")
	numbers := map[int]bool{}
	for _, subject := range subjects {
		if number, err := strconv.Atoi(subject); err == nil {
			numbers[number] = true
		}
	}
	return numbers, err
}
