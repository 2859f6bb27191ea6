package api

import (
	"context"
	"fmt"
	"strings"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// eventOverhead is room for what an event has beside its data.
const eventOverhead = 768

func (a *jobAPI) events(ctx context.Context, _ core.Caller, r bus.EventsRequest) (bus.EventsReply, error) {
	reply := bus.EventsReply{Events: []bus.Event{}}
	job, err := joblog.Find(ctx, a.Jobs, r.JID)
	if err != nil {
		return reply, err
	}
	position := a.positionIn(r.Cursor)
	var used budget
	for stored, err := range job.ReadEvents(ctx, a.Jobs, position) {
		if err != nil {
			return reply, err
		}
		// An event counts whole, which bounds the work for a reply as well as its size.
		if !used.takes(len(stored.Event.Data) + eventOverhead) {
			reply.More = true
			break
		}
		reply.Events = append(reply.Events, wire.Fit(stored.Event))
		position = stored.After
	}
	reply.Cursor = fmt.Sprintf("%s-%d-%d", a.Term, position.Seq, position.From)
	return reply, nil
}

// positionIn reads a cursor. A position means nothing in a journal that was restored, so it lasts one term.
func (a *jobAPI) positionIn(cursor string) (position joblog.Position) {
	rest, ofThisTerm := strings.CutPrefix(cursor, a.Term+"-")
	if _, err := fmt.Sscanf(rest, "%d-%d", &position.Seq, &position.From); err != nil || !ofThisTerm {
		return joblog.Position{}
	}
	return position
}
