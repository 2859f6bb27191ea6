package minion

import (
	"context"
	"sync"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/minion/internal/process"
)

// await waits for a command, and meanwhile sends its output if the dispatch asks for that.
func (a *agent) await(ctx context.Context, x *execution, p *process.Process) (process.Exit, error) {
	stream := x.dispatch.Stream
	if stream == nil {
		return p.Wait(ctx, x.signals)
	}
	stdout, stderr := p.Tails()
	send := func(last bool) {
		for _, tail := range []*process.Tail{stdout, stderr} {
			limit := int64(min(max(stream.Bytes, 1), bus.MaxOutput))
			lines, from := tail.Next(time.Now(), limit, last)
			if len(lines) == 0 {
				continue
			}
			output := bus.Output{Stderr: tail == stderr, From: from, To: from + int64(len(lines)), Text: string(lines)}
			a.report(bus.KindOutput, bus.Report{Execution: x.id, Output: &output})
		}
	}
	var following sync.WaitGroup
	ended := make(chan struct{})
	following.Go(func() {
		tick := time.Tick(max(stream.Every, 10*time.Millisecond))
		for {
			select {
			case <-tick:
				send(false)
			case <-ended:
				return
			}
		}
	})
	exit, err := p.Wait(ctx, x.signals)
	close(ended)
	following.Wait()
	if err == nil {
		send(true)
		for i, out := range []process.Output{exit.Stdout, exit.Stderr} {
			if out.Cut > 0 { // The gap before this empty output marks what max_output has dropped.
				end := out.Kept + out.Cut
				output := bus.Output{Stderr: i == 1, From: end, To: end}
				a.report(bus.KindOutput, bus.Report{Execution: x.id, Output: &output})
			}
		}
	}
	return exit, err
}
