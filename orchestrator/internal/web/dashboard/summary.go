package dashboard

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/web/httpauth"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// A summary is a job's record, cut to what a row or a heading shows.
type summary struct {
	bus.Record
	What string `json:"what"`
	Test bool   `json:"test,omitempty"`
	// Arguments and Target are for people, and may be cut short.
	Arguments string `json:"arguments"`
	Target    string `json:"target"`
	// Stalled is as in a [situation].
	Stalled *bus.NamedStep `json:"stalled,omitempty"`
}

// summarize returns a summary that does not change when the record does.
func summarize(r *bus.Record) summary {
	target := strings.Join(append([]string{r.Spec.Target.String()}, r.Spec.Narrowing()...), ", ")
	target = strings.TrimPrefix(target, ", ") // A workflow has no target.
	s := summary{Record: *r, What: r.What(), Test: r.Spec.Test, Target: shorten(target, 300)}
	s.Counts = maps.Clone(r.Counts)
	s.Spec = batch.Spec{}
	s.Minions = nil
	s.Steps = nil
	var names, commands []string
	for _, call := range r.Spec.Calls {
		names = append(names, cmp.Or(call.Name, call.Fun))
	}
	if len(names) > 0 && r.Spec.Test {
		names[0] = "test of " + names[0]
	}
	s.What = shorten(cmp.Or(strings.Join(names, " → "), s.What), 300)
	for _, call := range r.Spec.MainCalls() {
		if text := argumentsOf(call); text != "" {
			commands = append(commands, text)
		}
	}
	s.Arguments = shorten(strings.Join(commands, " → "), 300)
	return s
}

func argumentsOf(call batch.Call) string {
	var words []string
	for _, argument := range call.Shown() {
		keywords, isMap := argument.(map[string]any)
		if !isMap {
			words = append(words, textOf(argument))
		}
		for _, name := range slices.Sorted(maps.Keys(keywords)) {
			words = append(words, name+"="+textOf(keywords[name]))
		}
	}
	return strings.Join(words, " ")
}

func textOf(value any) string {
	if text, isText := value.(string); isText {
		return text
	}
	return string(wire.Encode(value))
}

func shorten(text string, length int) string {
	if short := fmt.Sprintf("%.*s", length, text); short != text {
		return short + "…"
	}
	return text
}

// summaries returns those of some jobs, and looks into the workflows among them.
func (v viewer) summaries(ctx context.Context, records []bus.Record) ([]summary, error) {
	rows := make([]summary, len(records))
	for i, record := range records {
		rows[i] = summarize(&record)
		if record.Flow == nil || record.Status.Ended() {
			continue
		}
		steps, err := v.Progress(ctx, record.JID)
		if err != nil {
			return nil, err
		}
		rows[i].Stalled = stalledAt(steps)
	}
	return rows, nil
}

// summariesOf returns the summaries of those of some jobs that the viewer may see, by jid.
func (v viewer) summariesOf(ctx context.Context, jids []string) (map[string]summary, error) {
	byJID := map[string]summary{}
	if len(jids) == 0 {
		return byJID, nil
	}
	records, err := v.findByJID(ctx, bus.ListRequest{JIDs: jids})
	if err != nil {
		return nil, err
	}
	rows, err := v.summaries(ctx, records)
	for _, row := range rows {
		byJID[row.JID] = row
	}
	return byJID, err
}

// findByJID finds nothing while the leader is of the first release, which refuses such a request.
func (v viewer) findByJID(ctx context.Context, request bus.ListRequest) ([]bus.Record, error) {
	records, err := v.FindJobs(ctx, request)
	if httpauth.Is(err, bus.CodeInvalid) {
		return nil, nil
	}
	return records, err
}
