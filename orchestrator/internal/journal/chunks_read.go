package journal

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// maxChunkReads bounds the reads under way. The server queues a few copies of each chunk, however many are asked for.
const maxChunkReads = 8

// Chunk returns what PutChunk stored.
func (j *Journal) Chunk(ctx context.Context, name string) ([]byte, error) {
	m, err := checked(j.lastChunk(ctx, chunkPrefix+name))
	if err != nil {
		return nil, err
	}
	return m.Data, nil
}

// lastChunk is GetLastMsgForSubject, which spends most of a transfer's CPU time on scanning base64 as JSON.
func (j *Journal) lastChunk(ctx context.Context, subject string) (*jetstream.RawStreamMsg, error) {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, j.js.Options().DefaultTimeout)
		defer cancel()
	}
	select {
	case j.chunkReads <- struct{}{}:
		defer func() { <-j.chunkReads }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	request, _ := json.Marshal(map[string]string{"last_by_subj": subject}) // Text always encodes.
	const api = jetstream.DefaultAPIPrefix + "STREAM.MSG.GET." + returnsStream
	reply, err := j.js.Conn().RequestWithContext(ctx, api, request)
	if err != nil {
		return nil, err
	}
	return decodeStored(reply.Data)
}

// decodeStored reads the server's reply with one message. It takes the data out before it reads the rest as JSON.
func decodeStored(reply []byte) (*jetstream.RawStreamMsg, error) {
	const dataKey = `,"data":"` // No string can hold that, since its quotes would be escaped.
	before, rest, _ := bytes.Cut(reply, []byte(dataKey))
	encoded, after, _ := bytes.Cut(rest, []byte(`"`))
	var stored struct {
		Error   *jetstream.APIError `json:"error"`
		Message *struct {
			Subject string `json:"subject"`
			Header  []byte `json:"hdrs"`
			// Data is only there if the server has laid out its JSON in some other way.
			Data []byte `json:"data"`
		} `json:"message"`
	}
	err := json.Unmarshal(slices.Concat(before, after), &stored)
	switch {
	case err != nil:
		return nil, err
	case stored.Error != nil: // It matches ErrMsgNotFound by its code.
		return nil, stored.Error
	case stored.Message == nil:
		return nil, errors.New("the server's reply has no message")
	}
	m := &jetstream.RawStreamMsg{Subject: stored.Message.Subject}
	m.Data, err = base64.StdEncoding.AppendDecode(stored.Message.Data, encoded)
	if err == nil && len(stored.Message.Header) > 0 {
		m.Header, err = nats.DecodeHeadersMsg(stored.Message.Header)
	}
	return m, err
}
