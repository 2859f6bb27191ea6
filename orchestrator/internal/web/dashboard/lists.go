package dashboard

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// pageRows is the most that a table shows.
const pageRows = 50

// A summary is a job's record, cut to what a row or a heading shows.
type summary struct {
	bus.Record
	What string `json:"what"`
	// Arguments and Target are for people, and may be cut short.
	Arguments string `json:"arguments"`
	Target    string `json:"target"`
}

// summarize returns a summary that does not change when the record does.
func summarize(r *bus.Record) summary {
	target := strings.Join(append([]string{r.Spec.Target.String()}, r.Spec.Narrowing()...), ", ")
	target = strings.TrimPrefix(target, ", ") // A workflow has no target.
	s := summary{Record: *r, What: r.What(), Target: shorten(target, 300)}
	s.Counts = maps.Clone(r.Counts)
	s.Spec = batch.Spec{}
	s.Minions = nil
	s.Steps = nil
	var names, words []string
	for _, call := range r.Spec.Calls {
		names = append(names, cmp.Or(call.Name, call.Fun))
	}
	if len(names) > 0 && r.Spec.Test {
		names[0] = "test of " + names[0]
	}
	s.What = shorten(cmp.Or(strings.Join(names, " → "), s.What), 300)
	for _, argument := range r.Spec.Shown() {
		text, isText := argument.(string)
		if !isText {
			text = string(wire.Encode(argument))
		}
		words = append(words, text)
	}
	s.Arguments = shorten(strings.Join(words, " "), 300)
	return s
}

func shorten(text string, length int) string {
	if short := fmt.Sprintf("%.*s", length, text); short != text {
		return short + "…"
	}
	return text
}

// A table is the first rows of a list, and how many it has.
type table[T any] struct {
	Rows  []T `json:"rows"`
	Total int `json:"total"`
}

func tableOf[T any](all []T) table[T] {
	return table[T]{append([]T{}, all[:min(len(all), pageRows)]...), len(all)}
}

// containing turns plain text into a glob that matches whatever contains the text. It leaves a pattern as it is.
func containing(text string) string {
	text = strings.TrimSpace(text)
	if text == "" || strings.ContainsAny(text, "*?[@ ") {
		return text
	}
	return "*" + text + "*"
}

// listJobs has a total of one more than its rows if there are older ones.
func listJobs(ctx context.Context, v viewer) (table[summary], error) {
	request := bus.ListRequest{
		Limit:  pageRows + 1,
		Cursor: v.query.Get("before"),
		User:   containing(v.query.Get("user")),
		Fun:    containing(v.query.Get("fun")),
		Minion: containing(v.query.Get("minion")),
	}
	if status := v.query.Get("status"); status == "unfinished" {
		request.Unfinished = true
	} else if status != "" {
		request.Status = []batch.Status{batch.Status(status)}
	}
	records, err := v.FindJobs(ctx, request)
	var rows []summary
	for _, record := range records {
		rows = append(rows, summarize(&record))
	}
	return tableOf(rows), err
}

type queuePage struct {
	bus.QueueState
	Jobs  table[bus.QueuedJob] `json:"jobs"`
	Locks table[bus.LockState] `json:"locks"`
}

func listQueue(ctx context.Context, v viewer) (queuePage, error) {
	queue, err := v.Queue(ctx)
	if err != nil {
		return queuePage{}, err
	}
	var locks []bus.LockState
	if v.seesFleet {
		locks, err = v.Locks(ctx)
	}
	slices.SortStableFunc(locks, func(a, b bus.LockState) int { return b.WaiterCount - a.WaiterCount })
	// However many run, the first that wait are shown too.
	waiting := slices.IndexFunc(queue.Items, func(j bus.QueuedJob) bool { return j.Place > 0 })
	jobs := tableOf(queue.Items)
	if waiting > 0 {
		jobs.Rows = slices.Concat(tableOf(queue.Items[:waiting]).Rows, tableOf(queue.Items[waiting:]).Rows)
	}
	return queuePage{queue.QueueState, jobs, tableOf(locks)}, err
}

type minionsPage struct {
	Minions table[bus.Minion] `json:"minions"`
	// From is how many come before the first row.
	From    int            `json:"from"`
	Size    int            `json:"size"`
	Pending table[bus.Key] `json:"pending"`
	Notices []string       `json:"notices,omitempty"`
}

func listMinions(ctx context.Context, v viewer) (page minionsPage, err error) {
	target := cmp.Or(containing(v.query.Get("target")), "*")
	match := bus.MatchRequest{Target: batch.Target{target}, TargetType: "compound"}
	all, err := v.Minions(ctx, bus.MinionsRequest{MatchRequest: match})
	if err != nil {
		return page, err
	}
	if state := v.query.Get("state"); state != "" {
		all.Items = slices.DeleteFunc(all.Items, func(m bus.Minion) bool { return m.Up != (state == "up") })
	}
	from, _ := strconv.Atoi(v.query.Get("from")) // What is no number is the first page.
	page.From = max(min(from, (len(all.Items)-1)/pageRows*pageRows), 0)
	page.Size = pageRows
	page.Notices = all.Notices
	page.Minions = table[bus.Minion]{tableOf(all.Items[page.From:]).Rows, len(all.Items)}
	if len(page.Minions.Rows) > 0 { // Only these are worth their grains.
		match = bus.MatchRequest{TargetType: "list"}
		for _, m := range page.Minions.Rows {
			match.Target = append(match.Target, m.ID)
		}
		shown, err := v.Minions(ctx, bus.MinionsRequest{MatchRequest: match, Grains: true})
		page.Minions.Rows = shown.Items
		if err != nil {
			return page, err
		}
	}
	var keys []bus.Key
	if v.seesFleet {
		keys, err = v.Keys(ctx, bus.KeysRequest{State: bus.KeyPending})
	}
	page.Pending = tableOf(keys)
	return page, err
}

type nodesPage struct {
	Providers []bus.ProviderState `json:"providers"`
	Loans     table[bus.Loan]     `json:"loans"`
	Nodes     table[bus.Node]     `json:"nodes"`
}

func listNodes(ctx context.Context, v viewer) (nodesPage, error) {
	nodes, err := v.Nodes(ctx)
	var providers bus.ProvidersReply
	if v.seesFleet && err == nil {
		providers, err = v.Providers(ctx)
	}
	return nodesPage{
		append([]bus.ProviderState{}, providers.Providers...),
		tableOf(nodes.Requests),
		tableOf(nodes.Nodes),
	}, err
}
