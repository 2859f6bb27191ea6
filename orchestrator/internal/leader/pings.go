package leader

import (
	"context"
	"slices"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/effects"
)

// A round of pings to a large fleet goes out in bursts, each once most of the earlier ones have been answered.
// Sent at once, it would fill every queue of the master, and all other work would wait behind the whole round.
const (
	leastBurst = 128
	maxBursts  = 64
	// burstPatience is the longest wait between two bursts. So silent minions delay a round by 1.6 s at most.
	burstPatience = 25 * time.Millisecond
	answerCheck   = time.Millisecond
)

// sendAll sends a turn's messages, but for large rounds of pings, which it only starts.
func (t *term) sendAll(ctx context.Context, sends []effects.Send) {
	rounds := map[string][]effects.Send{} // By job.
	for _, send := range sends {
		if order, isOrder := send.Message.(bus.Order); isOrder && order.Kind == bus.KindPing {
			rounds[order.JID] = append(rounds[order.JID], send)
		} else {
			t.send(send.Subject, send.Message)
		}
	}
	for _, round := range rounds {
		if len(round) > leastBurst {
			t.tasks.Go(func() { t.sendRound(ctx, round) })
		} else {
			t.sendRound(ctx, round)
		}
	}
}

func (t *term) sendRound(ctx context.Context, round []effects.Send) {
	size := max(leastBurst, len(round)/maxBursts+1)
	awaited := t.pingAnswers.Load() - int64(size)
	for burst := range slices.Chunk(round, size) {
		for deadline := time.Now().Add(burstPatience); t.pingAnswers.Load() < awaited && time.Now().Before(deadline); {
			time.Sleep(answerCheck)
		}
		if ctx.Err() != nil {
			return
		}
		for _, ping := range burst {
			t.send(ping.Subject, ping.Message)
		}
		awaited += int64(len(burst))
	}
}
