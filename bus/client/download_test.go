package client

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/brine/brine/bus"
)

// olderFrom serves a field in pieces up to an offset. From there it is a leader of the first release.
func olderFrom(offset int64, field []byte) nats.MsgHandler {
	return func(m *nats.Msg) {
		var request bus.FieldRequest
		_ = bus.Decode(m.Data, &request)
		reply := bus.FieldReply{Piece: request.Piece}
		switch piece := request.Piece; {
		case piece == nil:
			from, _ := strconv.Atoi(request.Cursor)
			to := min(from+bus.ChunkSize, len(field))
			reply.Data = field[from:to]
			if to < len(field) {
				reply.Next = strconv.Itoa(to)
			}
		case piece.Offset < offset:
			piece.Data = field[piece.Offset:][:piece.Length]
		default:
			refusal, _ := bus.Encode(bus.Error{Code: bus.CodeInvalid, Message: `request:1: unknown key "piece"`})
			_ = m.RespondMsg(&nats.Msg{Header: nats.Header{errorHeader: {string(bus.CodeInvalid)}}, Data: refusal})
			return
		}
		data, _ := bus.Encode(reply)
		_ = m.Respond(data)
	}
}

func TestReturnArrivesWholeIfAnOlderMasterTakesOver(t *testing.T) {
	broker, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true})
	if err != nil {
		t.Fatal(err)
	}
	broker.Start()
	defer broker.Shutdown()
	broker.ReadyForConnections(time.Minute)
	dial := func(_ context.Context, options ...nats.Option) (*nats.Conn, error) {
		return nats.Connect("", append(options, nats.InProcessServer(broker))...)
	}
	leader, err := dial(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer leader.Close()
	random := make([]byte, 2*bus.ChunkSize)
	_, _ = rand.Read(random)
	want := fmt.Appendf(nil, `"%x"`, random)

	for _, offset := range []int64{0, 1, bus.ChunkSize, 2*bus.ChunkSize + 1} {
		user := fmt.Sprint("u", offset)
		_, err := leader.Subscribe(bus.APISubject(user, bus.VerbJobField), olderFrom(offset, want))
		if err != nil || leader.Flush() != nil {
			t.Fatal("the leader does not listen: ", err)
		}
		c := &Client{profile: bus.Profile{User: user}, link: bus.NewLink(dial, &backoff.StopBackOff{})}
		got, _, err := c.field(t.Context(), bus.Event{Sizes: map[string]int{"return": len(want)}}, "return")
		if err != nil || !bytes.Equal(got, want) {
			t.Errorf("after %d bytes: got %d bytes and %v, want the %d", offset, len(got), err, len(want))
		}
		c.Close()
	}
}
