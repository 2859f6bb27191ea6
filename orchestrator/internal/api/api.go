// Package api serves users' requests, as a NATS micro service on the leader.
//
// The caller is the token of the subject that the broker has checked. Slow
// work, such as matching a target or reading the journal, is done here and
// not in the master's loop.
package api

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"
	"github.com/rs/zerolog"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/loans/nodes"
	"github.com/brine/brine/orchestrator/internal/files"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	maxConcurrent = 64 // Requests of one verb. Further ones wait in the subscription.
	requestTime   = 12 * time.Second
)

// A Loop runs functions on the state, one at a time.
type Loop interface {
	// Do returns once all that has been decided until then is stored.
	Do(ctx context.Context, f func(now time.Time, s *core.Core) error) error
	// Peek returns at once, so f may see what will never be stored.
	Peek(ctx context.Context, f func(now time.Time, s *core.Core) error) error
}

// ask is [Loop.Do] for a function with a result. That is not read after an error, when the loop may yet be writing it.
func ask[T any](ctx context.Context, loop Loop, f func(time.Time, *core.Core) (T, error)) (none T, err error) {
	var result T
	if err := loop.Do(ctx, func(now time.Time, st *core.Core) (err error) {
		result, err = f(now, st)
		return err
	}); err != nil {
		return none, err
	}
	return result, nil
}

// A Server answers for one leader's term.
type Server struct {
	Loop    Loop
	Journal *journal.Journal
	Files   *files.Store
	Log     zerolog.Logger

	// Term differs for every leader, and dates cursors.
	Term        string
	Name        string
	Fingerprint string
	Nodegroups  map[string][]string
	Providers   nodes.Providers
	Defaults    batch.Tuning
	Threshold   int
	// Seal encrypts the values of secrets.
	Seal     func(map[string]string) []byte
	Standing func() bus.Standing
	// Room says why no new job can be taken, if none can.
	Room func() error
	// Behind says which masters may not read a format of the journal, if any.
	Behind func(format int) error

	young    young
	held     heldEvents
	refusals refusals
}

// Serve answers on nc until the context ends or the service fails. It calls ready once requests can reach it.
func (s *Server) Serve(ctx context.Context, nc *nats.Conn, ready func()) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	service, err := micro.AddService(nc, micro.Config{
		Name: "brine", Version: "1.0.0", Description: "Rolling batches over a fleet of minions",
		Metadata: map[string]string{"master": s.Name, "release": bus.Release()},
		// In a queue group, a frozen leader would swallow a share of its successor's requests.
		QueueGroupDisabled: true,
		DoneHandler:        func(micro.Service) { stop(errors.New("the API's connection failed")) },
	})
	if err != nil {
		return err
	}
	var answering sync.RWMutex // Read-held by each request under way.
	bounded := func() func(answer func()) {
		places := make(chan struct{}, maxConcurrent)
		return func(answer func()) {
			places <- struct{}{}
			answering.RLock()
			go func() {
				defer func() { <-places; answering.RUnlock() }()
				answer()
			}()
		}
	}
	startLogin := bounded()
	logins, err := nc.Subscribe(access.LoginSubject, func(msg *nats.Msg) { startLogin(func() { s.answerLogin(ctx, msg) }) })
	for name, v := range s.verbs() {
		start := bounded()
		err = errors.Join(err, service.AddEndpoint(strings.ReplaceAll(name, ".", "-"), micro.HandlerFunc(func(r micro.Request) {
			start(func() { s.answer(ctx, nc, name, v, r) })
		}), micro.WithEndpointSubject(bus.APISubject("*", name))))
	}
	if err = errors.Join(err, nc.Flush()); err == nil {
		ready()
		<-ctx.Done()
		err = context.Cause(ctx)
	}
	stop(err)
	_, _ = service.Stop(), logins.Unsubscribe() // They fail only if the connection has.
	answering.Lock()
	defer answering.Unlock()
	return err
}

// mayReply checks a reply subject, which the broker does not. Unchecked, one
// would let a user make the master publish wherever it may.
func mayReply(subject, reply string) bool {
	return strings.HasPrefix(reply, bus.InboxPrefix(bus.Sender(subject))+".")
}

func (s *Server) answer(term context.Context, nc *nats.Conn, name string, v verb, r micro.Request) {
	user := bus.Sender(r.Subject())
	if !mayReply(r.Subject(), r.Reply()) {
		s.Log.Warn().Str("user", user).Msg("ignored a request that is not to be answered in its user's inbox")
		return
	}
	ctx, cancel := context.WithTimeout(term, requestTime)
	defer cancel()
	msg := nats.NewMsg(r.Reply())
	reply, err := s.call(ctx, user, name, v, r.Data())
	if err == nil {
		msg.Data, err = bus.Encode(reply)
	}
	if err != nil {
		refusal := s.refusal(ctx, err)
		msg.Data = wire.Encode(refusal)
		msg.Header.Set(micro.ErrorHeader, string(refusal.Code))
		msg.Header.Set(micro.ErrorCodeHeader, strconv.Itoa(wire.HTTPStatus(refusal.Code)))
	}
	if err := nc.PublishMsg(msg); err != nil && term.Err() == nil {
		s.Log.Error().Err(err).Str("subject", r.Subject()).Msg("cannot send a reply")
	}
}

func (s *Server) refusal(ctx context.Context, err error) *bus.Error {
	if refusal, ok := errors.AsType[*bus.Error](err); ok {
		return refusal
	}
	if ctx.Err() != nil || errors.Is(err, journal.ErrUnavailable) {
		return &bus.Error{Code: bus.CodeUncertain, Message: "the master stopped or stalled before it could answer; check `brine status`"}
	}
	s.Log.Error().Err(err).Msg("a request failed")
	return &bus.Error{Code: bus.CodeInternal, Message: "the master failed: " + err.Error()}
}
