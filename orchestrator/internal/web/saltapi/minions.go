package saltapi

import (
	"cmp"
	"encoding/json"
	"errors"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/web/httpauth"
)

// targetArguments name some minions or, with no target, all.
type targetArguments struct {
	Target     batch.Target `json:"tgt" blank:"refuse"`
	TargetType string       `json:"tgt_type"`
	ExprForm   string       `json:"expr_form"`
}

// targetType returns the type of a target, which has two names in Salt.
func targetType(tgtType, exprForm string) (string, error) {
	if tgtType != "" && exprForm != "" && tgtType != exprForm {
		return "", httpauth.Invalid(errors.New("expr_form and tgt_type differ; give one of them"))
	}
	return cmp.Or(tgtType, exprForm), nil
}

type presence struct {
	Up   []string `json:"up"`
	Down []string `json:"down"`
}

// presenceOf returns the action that shows a part of some minions' presence.
func presenceOf[T any](a targetArguments, show func(presence) T) (action, error) {
	kind, err := targetType(a.TargetType, a.ExprForm)
	match := bus.MatchRequest{Target: a.Target, TargetType: kind}
	return atOnce(func(x *exchange) (T, error) {
		page, err := x.visit.Minions(x.ctx, bus.MinionsRequest{MatchRequest: match})
		p := presence{[]string{}, []string{}}
		for _, m := range page.Items {
			if m.Up {
				p.Up = append(p.Up, m.ID)
			} else {
				p.Down = append(p.Down, m.ID)
			}
		}
		return show(p), err
	}), err
}

func listPresence(a targetArguments) (action, error) {
	return presenceOf(a, func(p presence) presence { return p })
}

func listUp(a targetArguments) (action, error) {
	return presenceOf(a, func(p presence) []string { return p.Up })
}

func listConnected(struct{}) (action, error) { return listUp(targetArguments{}) }

type downArguments struct {
	targetArguments
	RemoveKeys bool `json:"removekeys"`
}

func listDown(a downArguments) (action, error) {
	if a.RemoveKeys { // It would take a minion that is only rebooting, or has yet to find a new leader.
		return nil, unsupported("removekeys", "use key.delete, or `brine minions --not-seen 7d --delete`")
	}
	return presenceOf(a.targetArguments, func(p presence) []string { return p.Down })
}

// getMinions answers with the grains that the master has, where Salt runs grains.items.
func getMinions(x *exchange, glob string) (reply, error) {
	if err := x.list.take(x.ctx); err != nil {
		return reply{}, err
	}
	match := bus.MatchRequest{Target: batch.Target{cmp.Or(glob, "*")}}
	page, err := x.visit.Minions(x.ctx, bus.MinionsRequest{MatchRequest: match, Grains: true})
	grains := map[string]json.RawMessage{}
	for _, m := range page.Items {
		grains[m.ID] = m.Grains
		if !m.Up || m.Grains == nil {
			grains[m.ID] = noReturn
		}
	}
	return reply{Return: []any{grains}}, err
}
