package render

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

// plan is what a dry run prints for programs.
type plan struct {
	Spec   batch.Spec `json:"spec"`
	Window int        `json:"window"`
	Stages []stage    `json:"stages"`
	Down   []string   `json:"down"`
	// Stop is why nothing would start.
	Stop     string        `json:"stop,omitempty"`
	Held     []string      `json:"held,omitempty"`
	Bindings []bus.Binding `json:"bindings,omitempty"`
}

type stage struct {
	Canary bool `json:"canary"`
	// Minions are in order. Rounds has them as they would run together if all calls took as long.
	Minions []string   `json:"minions"`
	Rounds  [][]string `json:"rounds"`
}

func newPlan(spec batch.Spec, reply bus.PlanReply) plan {
	p := plan{Spec: spec, Window: reply.Window, Stages: []stage{}, Down: []string{}, Stop: reply.Stop}
	p.Bindings = reply.Bindings
	slices.SortStableFunc(reply.Items, func(a, b bus.PlannedMinion) int { return a.Place - b.Place })
	var last bus.PlannedMinion
	for _, m := range reply.Items {
		if m.Held {
			p.Held = append(p.Held, m.ID)
		} else if !m.Up {
			p.Down = append(p.Down, m.ID)
		}
		if m.Place == 0 {
			continue
		}
		if m.Stage != last.Stage {
			p.Stages = append(p.Stages, stage{Canary: m.Stage <= len(reply.Stages)})
		}
		s := &p.Stages[len(p.Stages)-1]
		if m.Round != last.Round || s.Rounds == nil {
			s.Rounds = append(s.Rounds, nil)
		}
		round := len(s.Rounds) - 1
		s.Rounds[round] = append(s.Rounds[round], m.ID)
		s.Minions = append(s.Minions, m.ID)
		last = m
	}
	return p
}

// Plan writes how a batch would go.
func Plan(w io.Writer, spec batch.Spec, reply bus.PlanReply, format string) error {
	p := newPlan(spec, reply)
	if !ForPeople(format) {
		return JSON(w, p)
	}
	var rows [][]string
	section := func(heading string, lines ...string) {
		for _, line := range lines {
			rows = append(rows, []string{heading, line})
			heading = ""
		}
	}
	section("Targets:", fmt.Sprintf("%d, of which %d down", len(reply.Items), len(p.Down)))
	section("Narrowed:", spec.Narrowing()...)
	section("Window:", strconv.Itoa(p.Window))
	section("Limits:", limits(spec)...)
	section("Bound by:", bindingLines(p.Bindings)...)
	section("Calls:", callLines(spec.MainCalls())...)
	section("Cleanups:", callLines(cleanupsOf(spec))...)
	section("On failure:", callLines(spec.OnFailure)...)
	for i, s := range p.Stages {
		heading := fmt.Sprintf("Stage %d:", i+1)
		if s.Canary {
			heading = fmt.Sprintf("Stage %d, canary:", i+1)
		}
		var lines []string
		for _, round := range s.Rounds {
			lines = append(lines, strings.Join(round, " "))
		}
		section(heading, lines...)
	}
	if len(p.Down) > 0 {
		section("Down:", strings.Join(p.Down, " "))
	}
	if len(p.Held) > 0 {
		section("Held:", strings.Join(p.Held, " "))
	}
	if p.Stop != "" {
		section("Nothing would start:", "it would be "+p.Stop)
	}
	return Table(w, rows)
}

// cleanupsOf returns a batch's cleanups in the order in which they run.
func cleanupsOf(spec batch.Spec) (cleanups []batch.Call) {
	for _, call := range slices.Backward(spec.MainCalls()) {
		if call.Cleanup != nil {
			cleanups = append(cleanups, *call.Cleanup)
		}
	}
	return cleanups
}

func limits(spec batch.Spec) (lines []string) {
	add := func(applies bool, format string, args ...any) {
		if applies {
			lines = append(lines, fmt.Sprintf(format, args...))
		}
	}
	for _, grain := range slices.Sorted(maps.Keys(spec.MaxPer)) {
		add(true, "max_per %s=%d", grain, spec.MaxPer[grain])
	}
	add(len(spec.CanaryCover) > 0, "canary_cover %s", strings.Join(spec.CanaryCover, ","))
	add(spec.GroupBy != "", "group_by %s", spec.GroupBy)
	add(spec.MaxFailures != "", "max_failures %s", spec.MaxFailures)
	add(spec.MaxFailures == "", "no max_failures, so only a failed canary or time-outs in a row stop it")
	add(spec.MaxDown != "", "max_down %s", spec.MaxDown)
	add(spec.SlotDeadline > 0, "slot_deadline %s", spec.SlotDeadline)
	add(spec.Approve, "a pause for approval after each canary stage")
	add(spec.HoldFailed, "failed minions hold their slots")
	add(spec.BatchMode == "waves", "in waves")
	add(spec.BatchDelay > 0, "a freed slot rests for %s", spec.BatchDelay)
	add(spec.WaitForDown > 0, "a wait of up to %s for those that are down", spec.WaitForDown)
	add(spec.Priority != 0, "priority %d", spec.Priority)
	for _, lock := range spec.Locks {
		add(true, "lock %s", lock)
	}
	add(spec.Exclusive, "never on a minion beside another exclusive job")
	add(spec.NotBefore != "", "not_before %s", spec.NotBefore)
	add(spec.NotAfter != "", "not_after %s", spec.NotAfter)
	return lines
}

func callLines(calls []batch.Call) (lines []string) {
	for _, call := range calls {
		parts := []string{strings.TrimPrefix(call.Name+": "+callText(call), ": ")}
		for _, part := range [][2]string{
			{"on", call.RunOn},
			{"if changed by", strings.Join(call.IfChanged, " or ")},
			{"only if", call.OnlyIf},
			{"unless", call.Unless},
		} {
			if part[1] != "" {
				parts = append(parts, part[0]+" "+part[1])
			}
		}
		if call.Until != nil {
			parts = append(parts, "until it succeeds")
		}
		lines = append(lines, strings.Join(parts, ", "))
	}
	return lines
}
