package orchestrator

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
)

func TestPanicInTheLoopEndsTheMaster(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
	defer cancel()
	faulty := zerolog.HookFunc(func(_ *zerolog.Event, _ zerolog.Level, message string) {
		if message == "job ended" { // The loop logs that.
			panic("a fault")
		}
	})
	defer func() {
		if got := recover(); got != "a fault" || ctx.Err() != nil {
			t.Errorf("the master ended with the panic %v, and the context with %v", got, ctx.Err())
		}
	}()
	submit := func(profile bus.Profile) {
		if c, err := client.Dial(ctx, profile); err == nil {
			defer c.Close()
			ping := batch.Call{Fun: "test.ping"}
			_, _ = c.Submit(ctx, batch.Spec{Target: batch.Target{"absent"}, TargetType: "list", Call: ping})
		}
	}
	t.Error(Run(ctx, Config{
		DataDir: t.TempDir(),
		Listen:  "127.0.0.1:0",
		Log:     zerolog.New(io.Discard).Hook(faulty),
		Ready:   func(profile bus.Profile) { go submit(profile) },
	}))
}
