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
	leastBurst  = 128
	maxBursts   = 64
	answerCheck = time.Millisecond
)

// sendAll sends a turn's messages, but for large rounds of pings, which it only starts.
func (t *term) sendAll(ctx context.Context, sends []effects.Send) {
	send := func(s effects.Send) { t.send(s.Subject, s.Message) }
	rounds := map[string][]effects.Send{} // By job.
	for _, s := range sends {
		if order, isOrder := s.Message.(bus.Order); isOrder && s.Within > 0 {
			rounds[order.JID] = append(rounds[order.JID], s)
		} else {
			send(s)
		}
	}
	for _, round := range rounds {
		if len(round) > leastBurst {
			t.tasks.Go(func() { sendRound(ctx, round, t.pingAnswers.Load, send) })
		} else {
			sendRound(ctx, round, t.pingAnswers.Load, send)
		}
	}
}

// sendRound gives each burst its share of the round's time. So silent minions cannot make another's ping late.
func sendRound(ctx context.Context, round []effects.Send, answers func() int64, send func(effects.Send)) {
	size := max(leastBurst, len(round)/maxBursts+1)
	share := round[0].Within / time.Duration(len(round)/size+1)
	latest := time.Now()
	awaited := answers() - int64(size)
	for burst := range slices.Chunk(round, size) {
		for answers() < awaited && time.Now().Before(latest) {
			time.Sleep(min(answerCheck, time.Until(latest)))
		}
		if ctx.Err() != nil {
			return
		}
		for _, ping := range burst {
			send(ping)
		}
		awaited += int64(len(burst))
		latest = latest.Add(share)
	}
}
