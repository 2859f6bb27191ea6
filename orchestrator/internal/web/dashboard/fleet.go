package dashboard

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/web/httpauth"
	"github.com/brine/brine/orchestrator/internal/wire"
)

type minionsPage struct {
	Minions table[bus.Minion] `json:"minions"`
	// Fault is what is wrong with the target. The keys are shown all the same.
	Fault   string         `json:"fault,omitempty"`
	Notices []string       `json:"notices,omitempty"`
	Pending table[bus.Key] `json:"pending"`
	// Refused are the keys that are denied or rejected.
	Refused table[bus.Key] `json:"refused"`
}

func listMinions(ctx context.Context, v viewer) (page minionsPage, err error) {
	page.Minions, page.Notices, err = v.pageOfMinions(ctx)
	if httpauth.Is(err, bus.CodeInvalid) {
		page.Fault = err.Error()
	} else if err != nil {
		return page, err
	}
	keys := map[bus.KeyState][]bus.Key{}
	for _, state := range []bus.KeyState{bus.KeyPending, bus.KeyDenied, bus.KeyRejected} {
		if !v.seesFleet {
			break
		}
		keys[state], err = v.Keys(ctx, bus.KeysRequest{State: state})
		if err != nil {
			return page, err
		}
	}
	page.Pending = pageOf(keys[bus.KeyPending], v.query.Get("pending"))
	page.Refused = pageOf(slices.Concat(keys[bus.KeyDenied], keys[bus.KeyRejected]), v.query.Get("refused"))
	return page, nil
}

func (v viewer) pageOfMinions(ctx context.Context) (_ table[bus.Minion], notices []string, err error) {
	target := cmp.Or(strings.TrimSpace(v.query.Get("target")), "*")
	match := bus.MatchRequest{Target: batch.Target{target}, TargetType: "compound"}
	all, err := v.Minions(ctx, bus.MinionsRequest{MatchRequest: match})
	all.Items = slices.DeleteFunc(all.Items, func(m bus.Minion) bool {
		state, site := v.query.Get("state"), v.query.Get("site")
		return state != "" && m.Up != (state == "up") || site != "" && m.Site != site
	})
	page := pageOf(all.Items, v.query.Get("from"))
	if err != nil || len(page.Rows) == 0 {
		return page, all.Notices, err
	}
	var ids []string // Only these are worth their grains.
	for _, m := range page.Rows {
		ids = append(ids, m.ID)
	}
	page.Rows, err = v.withGrains(ctx, ids...)
	return page, all.Notices, err
}

func (v viewer) withGrains(ctx context.Context, ids ...string) ([]bus.Minion, error) {
	match := bus.MatchRequest{Target: ids, TargetType: "list"}
	found, err := v.Minions(ctx, bus.MinionsRequest{MatchRequest: match, Grains: true})
	return found.Items, err
}

// historyRows is less than a page, since each row needs its job's log read.
const historyRows = 20

type minionPage struct {
	Minion  bus.Minion `json:"minion"`
	History jobsPage   `json:"history"`
	// Outcomes are the minion's in those jobs, by jid. A job that took a subset may have none.
	Outcomes map[string]batch.Outcome `json:"outcomes"`
}

func followMinion(ctx context.Context, v viewer, send func(any) error) error {
	var last minionPage
	return polled(2*time.Second, func(ctx context.Context, v viewer) (_ minionPage, err error) {
		last, err = showMinion(ctx, v, last.Outcomes)
		return last, err
	})(ctx, v, send)
}

// showMinion asks only for the outcomes that are not known for good.
func showMinion(ctx context.Context, v viewer, known map[string]batch.Outcome) (page minionPage, err error) {
	id := v.query.Get("id")
	found, err := v.withGrains(ctx, id)
	if err != nil {
		return page, err
	}
	if len(found) != 1 || found[0].ID != id {
		const text = "there is no minion %.80q with an accepted key, or you may not see it"
		return page, wire.Refuse(bus.CodeNotFound, text, id)
	}
	page.Minion = found[0]
	page.History, err = v.pageOfJobs(ctx, bus.ListRequest{Limit: historyRows, Minion: id})
	page.Outcomes = map[string]batch.Outcome{}
	var unsettled []string
	for _, job := range page.History.Rows {
		outcome, isKnown := known[job.JID]
		if isKnown && outcome != batch.Pending && outcome != batch.Running {
			page.Outcomes[job.JID] = outcome
		} else {
			unsettled = append(unsettled, job.JID)
		}
	}
	if err != nil || unsettled == nil {
		return page, err
	}
	records, err := v.findByJID(ctx, bus.ListRequest{JIDs: unsettled, OutcomeOf: id})
	for _, record := range records {
		page.Outcomes[record.JID] = cmp.Or(record.Minions[id], new(bus.MinionRecord)).Outcome
	}
	return page, err
}

func listSites(ctx context.Context, v viewer) (table[bus.Site], error) {
	sites, err := v.Sites(ctx)
	return pageOf(sites, v.query.Get("from")), err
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
		pageOf(nodes.Requests, v.query.Get("loans")),
		pageOf(nodes.Nodes, v.query.Get("nodes")),
	}, err
}
