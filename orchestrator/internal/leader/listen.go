package leader

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/batches"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/uplink"
)

const (
	maxRevivals      = 256
	maxEnrolmentSize = 4 << 10
)

var reportKinds = []bus.Kind{
	bus.KindHello, bus.KindPing, bus.KindProbe, bus.KindReturn, bus.KindFile, bus.KindOutput, bus.KindMinionEvent,
}

// complaints keeps a minion that sends garbage from filling the log.
var complaints = &zerolog.BurstSampler{Burst: 10, Period: time.Minute}

// configFaults does the same for a faulty config that was given to a whole fleet.
var configFaults = &zerolog.BurstSampler{Burst: 100, Period: time.Minute}

// listen feeds the loop with enrolments and relays' hellos, and with the reports that no job in memory takes.
// Reply subjects are never looked at: a minion is answered only on its own subjects.
func (t *term) listen(ctx context.Context, nc *nats.Conn) error {
	if _, err := t.tap(ctx, bus.Route{Kinds: reportKinds, Unclaimed: true}); err != nil {
		return err
	}
	throughSites, _ := uplink.EnrolSubjects("*", "*")
	for subject, handler := range map[string]nats.MsgHandler{
		bus.AllEnrolments:          t.enrolBy(ctx, func(string) fleet.Way { return fleet.Way{} }),
		bus.TokenEnrolSubject("*"): t.enrolBy(ctx, func(string) fleet.Way { return fleet.Way{NeedsToken: true} }),
		throughSites: t.enrolBy(ctx, func(subject string) fleet.Way {
			return fleet.Way{NeedsToken: true, Site: uplink.SiteIn(subject)}
		}),
		uplink.HelloSubject: func(msg *nats.Msg) { t.hearRelay(ctx, msg.Data) },
	} {
		if _, err := nc.Subscribe(subject, handler); err != nil {
			return err
		}
	}
	return nil
}

func (t *term) hearRelay(ctx context.Context, data []byte) {
	var hello uplink.Hello
	if bus.Decode(data, &hello) == nil { // A gateway has written it.
		t.post(ctx, func(now time.Time) { t.core.Fleet.HeardRelay(now, hello) })
	}
}

func (t *term) enrolBy(ctx context.Context, wayOf func(subject string) fleet.Way) nats.MsgHandler {
	return func(msg *nats.Msg) {
		var request bus.Enrolment
		if len(msg.Data) > maxEnrolmentSize {
			t.complain("", errors.New("an enrolment is too large"))
		} else if err := bus.Decode(msg.Data, &request); err != nil {
			t.complain("", err)
		} else {
			way := wayOf(msg.Subject)
			t.post(ctx, func(now time.Time) { t.core.Fleet.Enrol(now, way, bus.Sender(msg.Subject), request) })
		}
	}
}

func (t *term) complain(minion string, err error) {
	log := t.Log.Sample(complaints)
	log.Warn().Str("id", minion).Err(err).Msg("ignored a message from a minion")
}

func (t *term) logConfigFault(report batches.Report) {
	if report.Hello != nil && report.Hello.ConfigFault != "" {
		log := t.Log.Sample(configFaults)
		log.Warn().Str("id", report.Minion).Str("fault", report.Hello.ConfigFault).
			Msg("a minion runs on its last good config")
	}
}

// tap takes a share of the channel, and reads its reports into the loop until it is released.
func (t *term) tap(ctx context.Context, route bus.Route) (*bus.Tap, error) {
	tap, err := t.channel.Take(ctx, route)
	if err != nil {
		return nil, err
	}
	t.tasks.Go(func() {
		defer tap.Release()
		for {
			message, err := tap.Next(ctx)
			if err != nil || ctx.Err() != nil {
				return
			}
			if message.Kind == bus.KindResync {
				t.post(ctx, func(now time.Time) { t.resync(now, route.JID) })
			} else if report, err := batches.ReadReport(message); err != nil {
				t.complain(message.Minion, err)
			} else {
				if report.Kind == bus.KindPing {
					t.pingAnswers.Add(1)
				}
				t.logConfigFault(report)
				t.post(ctx, func(now time.Time) { t.core.Hear(now, report) })
			}
		}
	})
	return tap, nil
}

func (t *term) resync(now time.Time, jid string) {
	t.Log.Warn().Str("jid", jid).Msg("reports may have been lost, so they are asked for again")
	if jid == "" {
		t.core.Fleet.Expect(now)
	} else {
		t.core.Batches.Resync(jid)
	}
}

// revive brings finished jobs back into memory, one at a time, to attach late returns.
func (t *term) revive(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case report := <-t.revivals:
			if err := t.reviveFor(ctx, report); err != nil && ctx.Err() == nil {
				t.Log.Warn().Err(err).Str("jid", report.JID).Msg("cannot attach a late return yet")
			}
		}
	}
}

func (t *term) reviveFor(ctx context.Context, report batches.Report) error {
	// Only this goroutine revives, so a job that is out of memory now stays as it is read.
	inMemory, err := core.Ask(ctx, t, func(now time.Time, c *core.Core) (bool, error) {
		if c.Jobs.Get(report.JID) == nil {
			return false, nil
		}
		c.Batches.Hear(now, report)
		return true, nil
	})
	if err != nil || inMemory {
		return err
	}
	job, err := t.core.Jobs.Read(ctx, time.Now(), t.Journal, report.JID)
	if err != nil {
		return err
	}
	return t.Do(ctx, func(now time.Time, c *core.Core) error {
		c.Jobs.Reopen(now, job)
		c.Batches.Hear(now, report)
		return nil
	})
}
