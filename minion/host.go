package minion

import (
	"cmp"
	"context"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/minion/internal/functions"
	"github.com/brine/brine/minion/internal/process"
)

// What functions may ask of the agent.
var _ functions.Minion = (*agent)(nil)

func (a *agent) ID() string { return a.cfg.ID }

func (a *agent) Grains() map[string]any { return a.grains.All() }

func (a *agent) SetGrain(ctx context.Context, name string, value any) error {
	if err := a.grains.Set(name, value); err != nil {
		return err
	}
	// The operator's next command may target the new grain.
	select {
	case <-a.greet(ctx, false):
	case <-ctx.Done():
	case <-time.After(5 * time.Second):
	}
	return nil
}

func (a *agent) RefreshGrains(ctx context.Context) (<-chan struct{}, error) {
	if err := a.grains.Reload(); err != nil {
		return nil, err
	}
	a.keepLastGood()
	return a.greet(ctx, false), nil
}

func (a *agent) Running() (jobs []functions.Job) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, x := range a.executions {
		if d := x.entry.Dispatch; x.entry.State == bus.StateRunning && d != nil {
			jobs = append(jobs, functions.Job{
				PID:        cmp.Or(process.Attach(a.commandDir(x.id)).PID(), os.Getpid()),
				JID:        x.id.JID,
				User:       d.User,
				Fun:        d.Fun,
				Arg:        d.Shown(),
				Target:     d.Target,
				TargetType: cmp.Or(d.TargetType, "glob"),
			})
		}
	}
	slices.SortFunc(jobs, func(a, b functions.Job) int { return cmp.Compare(a.JID, b.JID) })
	return jobs
}

func (a *agent) Signal(jid string, signal syscall.Signal) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, x := range a.executions {
		if x.id.JID == jid {
			x.signal(signal)
		}
	}
}
