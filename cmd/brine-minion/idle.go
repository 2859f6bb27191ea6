package main

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	idleCheck = 5 * time.Second
	// A minion that allocates less than this has done no work to speak of.
	littleWork = 32 << 10
)

// shrinkWhenIdle gives memory back once work has ended. Go would keep a heap of 4 MiB for good.
func shrinkWhenIdle(ctx context.Context) {
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var atCheck, atShrink uint64
	for tick := time.Tick(idleCheck); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		metrics.Read(allocated)
		now := allocated[0].Value.Uint64()
		if now-atCheck < littleWork && now-atShrink > littleWork {
			debug.FreeOSMemory()
			unmapCode()
			atShrink = now
		}
		atCheck = now
	}
}
