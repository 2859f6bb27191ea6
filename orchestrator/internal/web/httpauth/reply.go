package httpauth

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// The codes that only HTTP has.
const (
	CodeUnauthenticated bus.Code = "unauthenticated"
	CodeTooLarge        bus.Code = "too_large"
	CodeTooMany         bus.Code = "too_many"
	CodeUnsupported     bus.Code = "unsupported"
)

// writeTime is how long a client has to take what is written, however long that took to make.
const writeTime = 30 * time.Second

const longestPause = 5 * time.Second

// Refusal returns what to tell a client of an error, and its status.
func Refusal(err error) (*bus.Error, int) {
	refusal, ok := errors.AsType[*bus.Error](err)
	if !ok {
		refusal = &bus.Error{Code: bus.CodeInternal, Message: "the master failed: " + err.Error()}
	}
	switch refusal.Code {
	case CodeUnauthenticated:
		return refusal, http.StatusUnauthorized
	case CodeTooLarge:
		return refusal, http.StatusRequestEntityTooLarge
	case CodeTooMany:
		return refusal, http.StatusTooManyRequests
	case CodeUnsupported: // A status from 500 would invite a retry.
		return refusal, http.StatusBadRequest
	default:
		return refusal, wire.HTTPStatus(refusal.Code)
	}
}

// Is reports whether an error is a refusal with that code.
func Is(err error, code bus.Code) bool {
	refusal, ok := errors.AsType[*bus.Error](err)
	return ok && refusal.Code == code
}

// Invalid returns the refusal of a malformed request.
func Invalid(err error) error { return wire.Refuse(bus.CodeInvalid, "%.4000s", err.Error()) }

// Body reads a request's whole body.
func Body(r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(r.Body)
	if limit, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, wire.Refuse(CodeTooLarge,
			"the request is larger than %d KiB; shorten the target or the arguments", limit.Limit>>10)
	} else if err != nil {
		return nil, Invalid(err)
	}
	return body, nil
}

// Read decodes a request's body.
func Read[T any](r *http.Request) (request T, err error) {
	body, err := Body(r)
	if err != nil {
		return request, err
	}
	if err := bus.Decode(body, &request); err != nil {
		return request, Invalid(err)
	}
	return request, nil
}

// A Handler replies, or returns an error that is sent as a [bus.Error].
type Handler func(http.ResponseWriter, *http.Request) error

func (h Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := h(w, r); err != nil {
		refusal, status := Refusal(err)
		Reply(w, status, refusal)
	}
}

// Reply writes a value as JSON.
func Reply(w http.ResponseWriter, status int, value any) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTime)) // If it fails, so does the write.
	w.Header().Set("Content-Type", "application/json")
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	w.WriteHeader(status)
	out := json.NewEncoder(w) // A reply may be large, and this does not copy it.
	out.SetEscapeHTML(false)
	_ = out.Encode(value) // Its client has gone.
}

// A Stream is a reply without an end. It is safe for concurrent use.
type Stream struct {
	mu sync.Mutex
	w  http.ResponseWriter
}

// NewStream makes a stream of a reply.
func NewStream(w http.ResponseWriter, contentType string) *Stream {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Accel-Buffering", "no") // For nginx.
	return &Stream{w: w}
}

// Write sends data at once, and fails if the client does not take it.
func (s *Stream) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	control := http.NewResponseController(s.w)
	if err := control.SetWriteDeadline(time.Now().Add(writeTime)); err != nil {
		return 0, err
	}
	n, err := s.w.Write(data)
	return n, errors.Join(err, control.Flush())
}

// Every calls f after each pause, until that fails or the context ends. A call that
// was slow lengthens the pause, so that no stream keeps the leader busy.
func Every(ctx context.Context, pause time.Duration, f func() error) error {
	wait := pause
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(wait):
		}
		began := time.Now()
		if err := f(); err != nil {
			return err
		}
		wait = max(pause, min(5*time.Since(began), longestPause))
	}
}
