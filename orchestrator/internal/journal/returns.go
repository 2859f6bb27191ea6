package journal

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
)

// Token makes a minion's id one token of a subject.
func Token(id string) string { return strings.ReplaceAll(id, ".", "~") }

func chunkSubject(jid, minion string, number int) string {
	return fmt.Sprintf("return.%s.%s.%d", jid, Token(minion), number)
}

// PutChunk syncs one chunk of a minion's return. It is safe for concurrent use.
func (j *Journal) PutChunk(ctx context.Context, jid, minion string, number int, data []byte) error {
	_, err := j.publish(ctx, &nats.Msg{
		Subject: chunkSubject(jid, minion, number), Data: data, Header: nats.Header{formatHeader: {strconv.Itoa(Format)}},
	})
	return err
}

// Chunk returns what PutChunk stored.
func (j *Journal) Chunk(ctx context.Context, jid, minion string, number int) ([]byte, error) {
	m, err := checked(j.returns.GetLastMsgForSubject(ctx, chunkSubject(jid, minion, number)))
	if err != nil {
		return nil, err
	}
	return m.Data, nil
}
