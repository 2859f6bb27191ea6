package master

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// maxRefusedKeys bounds those that wait for a leader.
const maxRefusedKeys = 100

// refusedKeys are the users' connections that this master has refused, on their way to the audit trail.
type refusedKeys struct {
	waiting  chan access.LoginRequest
	overflow atomic.Int64
}

func newRefusedKeys() *refusedKeys {
	return &refusedKeys{waiting: make(chan access.LoginRequest, maxRefusedKeys)}
}

func (r *refusedKeys) add(user, from string) {
	select {
	case r.waiting <- access.LoginRequest{Op: access.Refused, Name: user, From: from}:
	default:
		r.overflow.Add(1)
	}
}

// tellLeader runs until the context ends. What did not fit is counted with the next refusal.
func (r *refusedKeys) tellLeader(ctx context.Context, fleet *nats.Conn) {
	for {
		select {
		case <-ctx.Done():
			return
		case refusal := <-r.waiting:
			if more := r.overflow.Swap(0); more > 0 {
				refusal.Count = 1 + int(more)
			}
			for tell(ctx, fleet, refusal) != nil {
				if !pause(ctx, time.Second) {
					return
				}
			}
		}
	}
}

func tell(ctx context.Context, fleet *nats.Conn, refusal access.LoginRequest) error {
	ctx, cancel := context.WithTimeout(ctx, askTime)
	defer cancel()
	_, err := fleet.RequestWithContext(ctx, access.LoginSubject, wire.Encode(refusal))
	return err
}
