// Package api serves users' requests, as a NATS micro service on the leader.
//
// It decodes a request, checks the caller's role, calls the core or package submit, and encodes the reply.
// The caller is the token of the subject that the broker has checked.
// Each group of verbs has a type and a file of its own, and verbs.go lists the groups.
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

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/rotation"
	"github.com/brine/brine/orchestrator/internal/files"
	"github.com/brine/brine/orchestrator/internal/jobindex"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/submit"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	maxConcurrent = 64 // Requests of one verb. Further ones wait in the subscription.
	// maxCollecting is for jobs.collect, whose requests wait for minions, up to sixteen for each.
	maxCollecting = 512
	requestTime   = 12 * time.Second
)

// Options are what the API of one leader's term works with.
type Options struct {
	Loop    core.Loop
	Submit  *submit.Submitter
	Journal *journal.Journal
	// Jobs reads the records of single jobs, faster than Journal does.
	Jobs  journal.Reader
	Index *jobindex.Index
	// Timeline returns that of the audit trail, which may lack the latest records.
	Timeline func() access.Timeline
	Files    *files.Store
	// Notify makes one attempt at a delivery.
	Notify func(context.Context, bus.Delivery) error
	// Collect passes a request of the user of a fetch on to its minion.
	Collect func(ctx context.Context, user string, r bus.CollectRequest) (bus.CollectReply, error)
	Log     zerolog.Logger

	// Term differs for every leader, and dates cursors.
	Term string
	// Began is when the term did.
	Began time.Time
	Name  string
	// CAs has the fingerprint of the leader's CA, and of any next one.
	CAs []string
	// FirstCA is that of the masters before any rotation.
	FirstCA     string
	NewRotation func() (rotation.Order, error)
	Standing    func(context.Context) bus.Standing
	Warnings    func() []string
}

type server struct {
	*Options
	conn *nats.Conn
	// answering is read-held by each request under way.
	answering sync.RWMutex
}

// Serve answers on nc until the context ends or the service fails. It calls ready once requests can reach it.
func Serve(ctx context.Context, nc *nats.Conn, opts Options, ready func()) error {
	s := &server{Options: &opts, conn: nc}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	service, err := micro.AddService(nc, micro.Config{
		Name:        "brine",
		Version:     "1.0.0",
		Description: "Rolling batches over a fleet of minions",
		Metadata:    map[string]string{"master": s.Name, "release": bus.Release()},
		// In a queue group, a frozen leader would swallow a share of its successor's requests.
		QueueGroupDisabled: true,
		DoneHandler:        func(micro.Service) { stop(errors.New("the API's connection failed")) },
	})
	if err != nil {
		return err
	}
	answerLogin := func(msg *nats.Msg) { s.answerLogin(ctx, msg) }
	logins, err := nc.Subscribe(access.LoginSubject, concurrently(s, maxConcurrent, answerLogin))
	err = errors.Join(err, s.addEndpoints(ctx, service), nc.Flush())
	if err == nil {
		ready()
		<-ctx.Done()
		err = context.Cause(ctx)
	}
	stop(err)
	// These two fail only if the connection has.
	_ = service.Stop()
	_ = logins.Unsubscribe()
	s.answering.Lock()
	defer s.answering.Unlock()
	return err
}

func (s *server) addEndpoints(ctx context.Context, service micro.Service) error {
	for name, v := range allVerbs(s.Options) {
		most := maxConcurrent
		if name == bus.VerbJobCollect {
			most = maxCollecting
		}
		handler := micro.HandlerFunc(concurrently(s, most, func(r micro.Request) { s.answer(ctx, name, v, r) }))
		subject := micro.WithEndpointSubject(bus.APISubject("*", name))
		if err := service.AddEndpoint(strings.ReplaceAll(name, ".", "-"), handler, subject); err != nil {
			return err
		}
	}
	return nil
}

// concurrently returns a handler that gives each request a goroutine, and blocks while it has too many.
func concurrently[Request any](s *server, most int, answer func(Request)) func(Request) {
	running := make(chan struct{}, most)
	return func(r Request) {
		running <- struct{}{}
		s.answering.RLock()
		go func() {
			defer s.answering.RUnlock()
			answer(r)
			<-running
		}()
	}
}

// mayReply checks a reply subject, which the broker does not. Unchecked, a reply
// subject would let a user make the master publish wherever the master may.
func mayReply(subject, reply string) bool {
	return strings.HasPrefix(reply, bus.InboxPrefix(bus.Sender(subject))+".")
}

func (s *server) answer(term context.Context, name string, v verb, r micro.Request) {
	user := bus.Sender(r.Subject())
	if !mayReply(r.Subject(), r.Reply()) {
		s.Log.Warn().Str("user", user).Msg("ignored a request that is not to be answered in its user's inbox")
		return
	}
	ctx, cancel := context.WithTimeout(term, requestTime)
	defer cancel()
	msg := nats.NewMsg(r.Reply())
	reply, err := s.call(ctx, user, name, v, r)
	if err == nil {
		msg.Data, err = bus.Encode(reply)
	}
	if err != nil {
		refusal := s.refusal(ctx, err)
		if v.audits(wire.CodeOf(err)) {
			s.auditRefusal(ctx, user, name, r.Data(), refusal)
		}
		msg.Data = wire.Encode(refusal)
		msg.Header.Set(micro.ErrorHeader, string(refusal.Code))
		msg.Header.Set(micro.ErrorCodeHeader, strconv.Itoa(wire.HTTPStatus(refusal.Code)))
	}
	if err := s.conn.PublishMsg(msg); err != nil && term.Err() == nil {
		s.Log.Error().Err(err).Str("subject", r.Subject()).Msg("cannot send a reply")
	}
}

// call is the way in for every request.
func (s *server) call(ctx context.Context, userName, verbName string, v verb, r micro.Request) (any, error) {
	user, err := core.FindUser(ctx, s.Loop, userName)
	switch {
	case err != nil:
		return nil, err
	case !v.allows(user.Role):
		return nil, user.Forbid("use %s", verbName)
	case len(r.Data()) > bus.MaxRequest:
		return nil, wire.TooLarge()
	default:
		by := core.Caller{User: user, Verb: verbName, RequestID: r.Headers().Get(bus.RequestIDHeader), Body: r.Data()}
		return v.handler(ctx, by)
	}
}

// refusal returns what the user is told of an error.
func (s *server) refusal(ctx context.Context, err error) *bus.Error {
	if refusal, ok := errors.AsType[*bus.Error](err); ok {
		return refusal
	}
	if ctx.Err() != nil || errors.Is(err, journal.ErrUnavailable) {
		const text = "the master stopped or stalled before it could answer; check `brine status`"
		return &bus.Error{Code: bus.CodeUncertain, Message: text}
	}
	s.Log.Error().Err(err).Msg("a request failed")
	return &bus.Error{Code: bus.CodeInternal, Message: "the master failed: " + err.Error()}
}

// answerLogin is silent if the leader cannot say, and the asking master then tries again.
func (s *server) answerLogin(term context.Context, msg *nats.Msg) {
	ctx, cancel := context.WithTimeout(term, requestTime)
	defer cancel()
	var request access.LoginRequest
	if bus.Decode(msg.Data, &request) != nil {
		return
	}
	if login, err := s.login(ctx, request); err == nil {
		_ = msg.Respond(wire.Encode(login))
	}
}

func (s *server) login(ctx context.Context, request access.LoginRequest) (access.Login, error) {
	if request.Op == access.SignOn {
		if err := s.Submit.Formats.Check(ctx, access.SignOnFeature); err != nil {
			return access.Login{Refusal: s.refusal(ctx, err)}, nil
		}
	}
	return core.Ask(ctx, s.Loop, func(now time.Time, c *core.Core) (access.Login, error) {
		return c.Login(now, request), nil
	})
}
