package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

const (
	// A request that a dying leader swallows is repeated soon, and then with a longer timeout.
	firstTimeout   = 4 * time.Second
	longestTimeout = 16 * time.Second
	// A ping that takes from shortestBacklog up to longestBacklog has waited behind other messages.
	shortestBacklog = 500 * time.Millisecond
	longestBacklog  = 2 * time.Minute
	// askAgain is the pause between requests while the connection is good and nobody leads.
	askAgain = 200 * time.Millisecond
	// errorHeader marks an error reply, as in every NATS micro service.
	errorHeader = "Nats-Service-Error-Code"
)

// An attempt is a request as it is to be sent next.
type attempt struct {
	verb    string
	body    any
	id      string
	timeout time.Duration
	// uncertainSince is when the first attempt was sent that may have been carried out.
	uncertainSince time.Time
}

// receiptVerbs change something, and start no job. The master knows a resend of one only for [bus.ResendTime].
var receiptVerbs = []string{
	bus.VerbJobCancel, bus.VerbJobPause, bus.VerbJobResume, bus.VerbJobResize, bus.VerbJobPriority,
	bus.VerbQueueDrain, bus.VerbQueueUndrain, bus.VerbNodesRequest, bus.VerbNodesRelease, bus.VerbMinionPin,
	bus.VerbUserAdd, bus.VerbUserRemove, bus.VerbUserToken, bus.VerbUserRevoke, bus.VerbUserLink,
	bus.VerbUserEdit, bus.VerbUserRotate, bus.VerbUserDisable, bus.VerbUserEnable, bus.VerbKeyReplace,
	bus.VerbKeyAccept, bus.VerbKeyReject, bus.VerbKeyDelete, bus.VerbKeyToken, bus.VerbKeyRevoke,
	bus.VerbCatalogApply, bus.VerbCatalogDelete, bus.VerbSecretSet, bus.VerbSecretDelete,
	bus.VerbSchedulePause, bus.VerbScheduleResume, bus.VerbTriggerPause, bus.VerbTriggerResume,
	bus.VerbMinionPins, bus.VerbNotifierTest, bus.VerbNotifierRedeliver,
	bus.VerbCleanupForget, bus.VerbHoldAdd, bus.VerbHoldRemove, bus.VerbFreezeAdd, bus.VerbFreezeRemove,
	bus.VerbJobApprove, bus.VerbJobReject, bus.VerbScheduleApprove, bus.VerbCAStart, bus.VerbCAFinish,
}

// isTooOld reports whether a resend might act twice. It goes by the wall clock, which also counts a suspend.
func (r attempt) isTooOld() bool {
	age := time.Since(r.uncertainSince.Round(0))
	return !r.uncertainSince.IsZero() && age > bus.ResendTime/2 && slices.Contains(receiptVerbs, r.verb)
}

// call makes a request, and resends it until a leader answers. Its id keeps it from acting twice.
func call[Reply any](ctx context.Context, c *Client, verb string, body any) (reply Reply, err error) {
	r := attempt{verb: verb, body: body, id: rand.Text(), timeout: firstTimeout}
	told := false // Waiting has had its one call.
	began := time.Now()
	leaveAfter := time.Second
	for again := true; again; {
		sent := time.Now()
		reply, again, err = callOnce[Reply](ctx, c, r)
		if code(err) == bus.CodeUncertain {
			r.timeout = min(2*r.timeout, longestTimeout)
			r.uncertainSince = cmp.Or(r.uncertainSince, sent)
		}
		if !again {
			break
		}
		if code(err) == bus.CodePreparing { // The leader is there, and at work.
			began = time.Now()
			if !told && c.Waiting != nil {
				c.Waiting(err.Error())
			}
			told = true
		} else if waited := time.Since(began); waited > c.leaderTimeout() {
			_, err = c.explain(ctx, err)
			break
		} else if waited > time.Second && !told && c.Waiting != nil {
			_, why := c.explain(ctx, err)
			told = true
			c.Waiting(why.Error())
		}
		if time.Since(began) > leaveAfter {
			leaveAfter = min(2*leaveAfter, leaveAfter+4*time.Second)
			c.leaveIfCutOff(ctx)
		}
		select {
		case <-time.After(askAgain):
		case <-ctx.Done():
			return reply, ctx.Err()
		}
	}
	uncertain := !r.uncertainSince.IsZero()
	if uncertain && (code(err) == bus.CodeUnavailable || code(err) == bus.CodeForbidden) {
		err = errorf(bus.CodeUncertain, "contact was lost after the request was sent: %v", err)
	}
	return reply, err
}

// explain asks any master why no leader has answered, and returns its view with the better error.
func (c *Client) explain(ctx context.Context, silence error) (bus.Standing, error) {
	r := attempt{verb: bus.VerbStanding, body: struct{}{}, timeout: time.Second}
	cluster, _, err := callOnce[bus.Standing](ctx, c, r)
	if err != nil || cluster.Reason == "" {
		return cluster, silence
	}
	return cluster, errorf(bus.CodeUnavailable, "no master is leading: %s", cluster.Reason)
}

// leaveIfCutOff moves to another master, if the master of this connection has no quorum, or has not read the keys
// although another leads. It reports whether it did.
func (c *Client) leaveIfCutOff(ctx context.Context) bool {
	nc := c.link.Current()
	cluster, _ := c.explain(ctx, nil)
	isBehind := cluster.ReasonCode == batch.ReasonStarting && cluster.Leader != ""
	if cluster.ReasonCode != batch.ReasonNoQuorum && !isBehind || !c.endpoint.PreferOther(ctx, nc) {
		return false
	}
	nc.Close()
	return true
}

// callOnce makes a request, and says whether making it again might do better.
func callOnce[Reply any](ctx context.Context, c *Client, r attempt) (reply Reply, again bool, err error) {
	data, err := bus.Encode(r.body)
	if err == nil && len(data) > bus.MaxRequest {
		err = fmt.Errorf("it is %d KiB and the limit is %d KiB; shorten the target or the arguments",
			len(data)>>10, bus.MaxRequest>>10)
	}
	if err != nil {
		return reply, false, errorf(bus.CodeInvalid, "the request cannot be sent: %v", err)
	}
	conn, err := c.link.Conn(ctx)
	if err != nil { // The link has used up the retries.
		return reply, false, cmp.Or(ctx.Err(), c.unreachable(err))
	}
	if r.isTooOld() {
		return reply, false, errorf(bus.CodeUnavailable, "it is too late to resend it; look whether it was carried out")
	}
	msg := &nats.Msg{Subject: bus.APISubject(c.profile.User, r.verb), Data: data}
	if r.id != "" {
		msg.Header = nats.Header{bus.RequestIDHeader: {r.id}}
	}
	msg, err = requestPatiently(ctx, conn.Conn, msg, r.timeout)
	switch {
	case err != nil && ctx.Err() != nil:
		return reply, false, ctx.Err()
	case errors.Is(err, nats.ErrNoResponders):
		return reply, true, errorf(bus.CodeUnavailable,
			"no master is leading yet, or the leader is too old for %s; try again, and check `brine status`", r.verb)
	case err != nil:
		return reply, true, errorf(bus.CodeUncertain, "the master did not answer (%v); check `brine status`", err)
	case msg.Header.Get(errorHeader) != "":
		refusal := &bus.Error{Code: bus.CodeInternal, Message: "the master's refusal cannot be read"}
		_ = bus.Decode(msg.Data, refusal)
		refusal.Message = adviseUpgrade(refusal.Message)
		return reply, refusal.Code == bus.CodeUncertain || refusal.Code == bus.CodePreparing, refusal
	}
	if err := bus.Decode(msg.Data, &reply); err != nil {
		return reply, false, errorf(bus.CodeInternal, "the master's reply cannot be read: %v", err)
	}
	return reply, false, nil
}

// requestPatiently gives the master a timeout to answer in, and does not count the time that the link takes.
func requestPatiently(ctx context.Context, nc *nats.Conn, msg *nats.Msg, timeout time.Duration) (*nats.Msg, error) {
	waiting, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	expiry := time.AfterFunc(timeout, func() {
		// A pong comes after all that was on its way in either direction.
		began := time.Now()
		if nc.FlushTimeout(longestBacklog) == nil && time.Since(began) > shortestBacklog {
			time.AfterFunc(timeout, func() { // The request may only just have arrived.
				_ = nc.FlushTimeout(longestBacklog) // The reply may be long too.
				cancel(context.DeadlineExceeded)
			})
			return
		}
		cancel(context.DeadlineExceeded)
	})
	defer expiry.Stop()
	reply, err := nc.RequestMsgWithContext(waiting, msg)
	if err != nil {
		return nil, cmp.Or(context.Cause(waiting), err)
	}
	return reply, nil
}

// isTooNew reports whether a request was refused for a key that the leader does not know.
func isTooNew(err error) bool {
	return code(err) == bus.CodeInvalid && strings.Contains(err.Error(), `unknown key "`)
}

var unknownKey = regexp.MustCompile(`(?m)^(request:\d+: .*unknown key "\w+"); the nearest known key is .*$`)

// adviseUpgrade corrects a master's advice on a key that it does not know. A client misspells none.
func adviseUpgrade(message string) string {
	return unknownKey.ReplaceAllString(message, "$1; the leader is too old for it, so upgrade brine-master")
}

func code(err error) bus.Code {
	if refusal, ok := errors.AsType[*bus.Error](err); ok {
		return refusal.Code
	}
	return ""
}

// allPages joins the pages of a list. The cursor points into the body.
func allPages[T any](ctx context.Context, c *Client, verb string, body any, cursor *string) (bus.Page[T], error) {
	all := bus.Page[T]{Items: []T{}}
	for {
		page, err := call[bus.Page[T]](ctx, c, verb, body)
		all.Items = append(all.Items, page.Items...)
		all.Notices = page.Notices
		*cursor = page.Next
		if err != nil || page.Next == "" {
			return all, err
		}
	}
}

// list returns all of a list whose request is a [bus.PageRequest].
func list[T any](ctx context.Context, c *Client, verb string) ([]T, error) {
	var request bus.PageRequest
	all, err := allPages[T](ctx, c, verb, &request, &request.Cursor)
	return all.Items, err
}
