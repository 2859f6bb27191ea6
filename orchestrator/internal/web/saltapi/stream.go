package saltapi

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/brine/brine/orchestrator/internal/web/httpauth"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	// A client may keep a streamed reply waiting for readerPatience in all, and timePerByte more for all that it takes.
	readerPatience = 30 * time.Second
	timePerByte    = time.Second / (1 << 20)

	streamBuffer = 64 << 10
)

// stubPrefix starts the JSON of every stub. It is random and is never sent, so nobody can forge a stub.
var stubPrefix = []byte(`"` + rand.Text())

// postpone returns a stub for JSON that is too large to hold, which is made only as the reply is written.
func (x *exchange) postpone(write func(io.Writer) error) json.RawMessage {
	if x.postponed == nil {
		x.postponed = map[string]func(io.Writer) error{}
	}
	name := rand.Text()
	x.postponed[name] = write
	return json.RawMessage(string(stubPrefix) + name + `"`)
}

// write writes a value as JSON, with what each of its stubs stands for.
func (x *exchange) write(w io.Writer, value any) error {
	rest := wire.Encode(value)
	for {
		before, stub, found := bytes.Cut(rest, stubPrefix)
		if _, err := w.Write(before); err != nil || !found {
			return err
		}
		name, after, _ := bytes.Cut(stub, []byte(`"`))
		if err := x.postponed[string(name)](w); err != nil {
			return err
		}
		rest = after
	}
}

// send writes the reply, or returns an error while nothing has been sent. After that a failure aborts the connection.
func (x *exchange) send(w http.ResponseWriter, status int, made reply) error {
	if len(x.postponed) == 0 {
		httpauth.Reply(w, status, made)
		return nil
	}
	body := &streamedBody{w: w, status: status, patience: readerPatience}
	out := bufio.NewWriterSize(body, streamBuffer)
	err := x.write(out, made)
	if err == nil {
		err = errors.Join(out.WriteByte('\n'), out.Flush())
	}
	if err != nil && body.begun {
		panic(http.ErrAbortHandler)
	}
	return err
}

// A streamedBody sends the status with its first bytes. It fails once its client has been too slow.
type streamedBody struct {
	w        http.ResponseWriter
	status   int
	begun    bool
	patience time.Duration
}

func (b *streamedBody) Write(data []byte) (int, error) {
	if !b.begun {
		b.begun = true
		b.w.Header().Set("Content-Type", "application/json")
		b.w.WriteHeader(b.status)
	}
	control := http.NewResponseController(b.w)
	deadline := time.Now().Add(b.patience + time.Duration(len(data))*timePerByte)
	if err := control.SetWriteDeadline(deadline); err != nil {
		return 0, err
	}
	n, err := b.w.Write(data)
	err = errors.Join(err, control.Flush())
	b.patience = time.Until(deadline)
	// Under HTTP/2 a deadline also strikes between writes, while the master itself is slow.
	return n, errors.Join(err, control.SetWriteDeadline(time.Now().Add(largeWait+b.patience)))
}

// A byMinion yields a value for each of some minions. It can be called again.
type byMinion func(yield func(id string, value any) error) error

// object returns a value that is a map by id.
func (g *gathered) object(members byMinion) (any, error) {
	if g.isHeld {
		all := map[string]any{}
		return all, members(func(id string, value any) error {
			all[id] = value
			return nil
		})
	}
	return g.x.postpone(func(w io.Writer) error {
		if _, err := io.WriteString(w, "{"); err != nil {
			return err
		}
		err := g.x.join(w, members, func(id string) string { return string(wire.Encode(id)) + ":" })
		if err == nil {
			_, err = io.WriteString(w, "}")
		}
		return err
	}), nil
}

// items returns values for a list, of which there must be some. One stub may stand for them all.
func (g *gathered) items(members byMinion) (all []any, err error) {
	if g.isHeld {
		err = members(func(_ string, value any) error {
			all = append(all, value)
			return nil
		})
		return all, err
	}
	write := func(w io.Writer) error { return g.x.join(w, members, func(string) string { return "" }) }
	return []any{g.x.postpone(write)}, nil
}

// join writes values with commas between them, and each after its label.
func (x *exchange) join(w io.Writer, members byMinion, label func(id string) string) error {
	comma := ""
	return members(func(id string, value any) error {
		if _, err := io.WriteString(w, comma+label(id)); err != nil {
			return err
		}
		comma = ","
		return x.write(w, value)
	})
}
