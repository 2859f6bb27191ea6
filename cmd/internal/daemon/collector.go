package daemon

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// By default Go lets garbage grow as large as all that is in use. Most of a broker's heap is its connections, which
// make little garbage, so a lower bound saves more of a large fleet's memory than it costs in CPU time.
const (
	leastGarbage   = 64 << 20
	leastPercent   = 30
	defaultPercent = 100
	percentStep    = 10 // Each change stops all goroutines for a moment.
)

// LimitGarbage keeps the garbage of a large heap to a share of it, until the context ends. GOGC overrides that.
func LimitGarbage(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	current := defaultPercent
	for tick := time.Tick(250 * time.Millisecond); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		metrics.Read(live)
		if percent := percentFor(live[0].Value.Uint64()); percent != current {
			debug.SetGCPercent(percent)
			current = percent
		}
	}
}

func percentFor(live uint64) int {
	percent := int(100 * leastGarbage / max(live, leastGarbage)) //nolint:gosec // It is at most 100.
	return max(percent/percentStep*percentStep, leastPercent)
}
