package saltapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/bigjson"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/orchestrator/internal/web/httpauth"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	// maxHeldReturns is how much of its returns a request holds. Beyond that it reads them again as it writes them.
	maxHeldReturns = 1 << 20
	// maxKept bounds what a request has to know of its jobs in order to write them, at about keptPerMinion each.
	maxKept       = 64 << 20
	keptPerMinion = 256
)

// A gathered is a job as it stood at one moment. All that can be known to fail has been tried by then.
type gathered struct {
	x   *exchange
	jid string
	// record has no returns.
	record     *bus.Record
	withEvents bool
	// chosen has, by minion, the id of the event with its return: the one that came in time, or else the late one.
	chosen map[string]string
	// large has, by event, what stands for a return that is fetched in chunks.
	large map[string]json.RawMessage
	// held are the returns, in order, if isHeld.
	held   []returned
	isHeld bool
}

type returned struct {
	bus.Returned
	id string
	// event has its data only with withEvents.
	event bus.Event
	// download is nil unless the return is fetched in chunks.
	download func(io.Writer) error
}

// gather reads a job through. withEvents says that its returns are wanted as events.
func (x *exchange) gather(jid string, withEvents bool) (g *gathered, err error) {
	g = &gathered{
		x:          x,
		jid:        jid,
		withEvents: withEvents,
		chosen:     map[string]string{},
		large:      map[string]json.RawMessage{},
		isHeld:     true,
	}
	g.record, err = g.replay(g.note)
	if err != nil {
		return nil, err
	}
	return g, x.keep(jid, len(g.record.Minions)*keptPerMinion)
}

func (g *gathered) note(r returned) (err error) {
	x := g.x
	g.chosen[r.id] = r.event.ID
	x.returnBytes += len(r.Return) + len(r.event.Data)
	x.returns++
	if r.download != nil || x.returnBytes+x.returns*keptPerMinion > smallReply {
		err = x.stream.take(x.ctx)
	}
	if r.download != nil && err == nil {
		g.large[r.event.ID], err = g.standFor(r.download)
	}
	g.held = append(g.held, r)
	if x.returnBytes > maxHeldReturns {
		g.held = nil
		g.isHeld = false
	}
	return err
}

// standFor returns a stub for a large return that can be passed on as it is. Any other it tames, and holds.
func (g *gathered) standFor(download func(io.Writer) error) (json.RawMessage, error) {
	var checker bigjson.Checker
	if err := download(&checker); err != nil {
		return nil, err
	}
	if checker.Tame() {
		return g.x.postpone(download), nil
	}
	if err := g.x.keep(g.jid, int(checker.Size)); err != nil {
		return nil, err
	}
	whole := bytes.NewBuffer(make([]byte, 0, checker.Size))
	err := download(whole)
	return bus.Tame(whole.Bytes()), err
}

func (x *exchange) keep(jid string, size int) error {
	x.kept += size
	if x.kept > maxKept {
		return wire.Refuse(httpauth.CodeTooLarge, "the reply needs more than %d MiB of the master's memory; "+
			"ask for fewer jobs in a request, or use `brine jobs show %s`", maxKept>>20, jid)
	}
	return nil
}

// replay yields each return that is, at its time, the one to show for its minion. It keeps none of them.
func (g *gathered) replay(yield func(returned) error) (*bus.Record, error) {
	var download func(io.Writer) error
	reader := *g.x.visit.Client
	reader.MaxReturn = 0
	reader.LargeReturn = func(offered func(io.Writer) error) (json.RawMessage, error) {
		download = offered
		return json.RawMessage("null"), nil
	}
	shown := map[string]*bus.Returned{}
	return reader.Replay(g.x.ctx, g.jid, func(u client.Update) (err error) {
		if !g.withEvents {
			u.Event.Data = nil
		}
		for _, id := range u.Minions {
			m := u.Record.Minions[id]
			if r := cmp.Or(m.Returned, m.Late); r != shown[id] {
				shown[id] = r
				err = yield(returned{*r, id, u.Event, download})
			}
			dropReturns(m)
		}
		download = nil
		return err
	})
}

func dropReturns(m *bus.MinionRecord) {
	m.Calls = nil
	m.OnFailure = nil
	for _, r := range []*bus.Returned{m.Returned, m.Late} {
		if r != nil {
			r.Return = nil
		}
	}
}

var errAllRead = errors.New("all the returns have been read")

// each yields the chosen returns in the order in which they came. Those that have come since are not among them.
func (g *gathered) each(yield func(returned) error) error {
	left := len(g.chosen)
	pass := func(r returned) error {
		if g.chosen[r.id] != r.event.ID {
			return nil
		}
		left--
		err := yield(g.complete(r))
		if err == nil && left == 0 {
			return errAllRead
		}
		return err
	}
	var err error
	if !g.isHeld {
		_, err = g.replay(pass)
	}
	for i := 0; i < len(g.held) && err == nil; i++ {
		err = pass(g.held[i])
	}
	switch {
	case errors.Is(err, errAllRead):
		return nil
	case err == nil && left > 0:
		return wire.Refuse(bus.CodeUnavailable, "job %s has lost returns while they were read; ask again", g.jid)
	default:
		return err
	}
}

// complete puts in what stands for a large return.
func (g *gathered) complete(r returned) returned {
	large, isLarge := g.large[r.event.ID]
	if !isLarge {
		return r
	}
	r.Return = large
	if g.withEvents {
		fields := wire.Fields(r.event)
		fields["return"] = large
		r.event.Data = wire.Encode(fields)
	}
	return r
}
