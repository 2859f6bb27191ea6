package leader

import (
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brine/brine/orchestrator/internal/core/effects"
)

func TestSilentMinionsMakeNoPingLate(t *testing.T) {
	for _, within := range []time.Duration{time.Millisecond, 100 * time.Millisecond, time.Second} {
		synctest.Test(t, func(t *testing.T) {
			round := slices.Repeat([]effects.Send{{Within: within}}, 10_000)
			began := time.Now()
			sent := 0
			sendRound(t.Context(), round, func() int64 { return 0 }, func(effects.Send) { sent++ })
			if took := time.Since(began); sent != len(round) || took > within {
				t.Errorf("sent %d pings in %s, want %d within %s", sent, took, len(round), within)
			}
		})
	}
}

func TestRoundKeepsFewPingsUnanswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const trip = 5 * time.Millisecond
		round := slices.Repeat([]effects.Send{{Within: time.Second}}, 5000)
		var answers atomic.Int64
		var sent, most int64
		sendRound(t.Context(), round, answers.Load, func(effects.Send) {
			sent++
			most = max(most, sent-answers.Load())
			time.AfterFunc(trip, func() { answers.Add(1) })
		})
		if sent != int64(len(round)) || most > 2*leastBurst {
			t.Errorf("sent %d pings with up to %d unanswered, want %d with two bursts at most", sent, most, len(round))
		}
	})
}
