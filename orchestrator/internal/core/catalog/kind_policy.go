package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/calendar"
)

// Bounds on one policy.
const (
	maxGlobs     = 100
	maxPerGrains = 8
	maxWindows   = 32
	maxApprovals = 10

	shortestGateInterval = batch.Duration(100 * time.Millisecond)
)

// A Policy binds every job that can change the minions that match, whoever has submitted it.
type Policy struct {
	Header
	Target string `json:"tgt"`
	// Functions are globs. If there are any, it binds only the jobs that call such a function.
	Functions      []string        `json:"functions,omitempty" blank:"refuse"`
	MaxUnavailable *MaxUnavailable `json:"max_unavailable,omitempty" blank:"refuse"`
	// Windows are the times in which a minion may take a slot.
	Windows   []Window   `json:"windows,omitempty" blank:"refuse"`
	Gate      *Gate      `json:"gate,omitempty" blank:"refuse"`
	Approvals *Approvals `json:"approvals,omitempty" blank:"refuse"`

	functions []*target.Target
}

// MaxUnavailable is how many minions may be in a slot, owe a cleanup or be down.
type MaxUnavailable struct {
	Total batch.Size `json:"total,omitempty" blank:"refuse"`
	// Per is the most for each value of a grain. A percent is of the minions that have the value.
	Per map[string]batch.Size `json:"per,omitempty" blank:"refuse"`
}

// A Window opens at each time of a cron expression.
type Window struct {
	Cron     string         `json:"cron"`
	For      batch.Duration `json:"for"`
	Timezone string         `json:"timezone,omitempty" blank:"refuse"`

	calendar *calendar.Calendar
}

// A Gate is a call that must succeed for any slot to be filled.
type Gate struct {
	Fun   string         `json:"fun"`
	Arg   []any          `json:"arg,omitempty"`
	Kwarg map[string]any `json:"kwarg,omitempty"`
	RunOn string         `json:"run_on"`
	// Interval is the pause between checks; ten seconds by default.
	Interval batch.Duration `json:"interval,omitempty"`
	// Deadline ends a check that hangs; after thirty seconds by default.
	Deadline      batch.Duration `json:"deadline,omitempty"`
	StoredSecrets []string       `json:"stored_secrets,omitempty"`
}

// Approvals say who must consent before a job runs.
type Approvals struct {
	// Count is one by default.
	Count batch.Count `json:"count,omitempty"`
	// From has globs of users; by default any admin.
	From []string `json:"from,omitempty" blank:"refuse"`
	// Expire is how long an approval lasts unless its job begins; a day by default.
	Expire batch.Duration `json:"expire,omitempty"`

	from []*target.Target
}

func (p *Policy) settle(bus.DocumentContent) error {
	var faults document.FaultList
	faults.Check(strings.TrimSpace(p.Target) != "", "tgt: it is missing; write a compound target, or '*' for all")
	faults.Check(p.MaxUnavailable != nil || p.Windows != nil || p.Gate != nil || p.Approvals != nil,
		"kind: the policy demands nothing; add max_unavailable, windows, gate or approvals")
	p.functions = parseGlobs(&faults, "functions", p.Functions)
	if p.MaxUnavailable != nil {
		p.MaxUnavailable.check(&faults)
	}
	faults.Check(p.Windows == nil || len(p.Windows) > 0 && len(p.Windows) <= maxWindows,
		"windows: give from 1 to %d, or remove the key", maxWindows)
	for i := range p.Windows[:min(len(p.Windows), maxWindows)] {
		faults.AddLines(fmt.Sprintf("windows[%d].", i), p.Windows[i].settle())
	}
	if p.Gate != nil {
		faults.AddLines("gate.", p.Gate.settle())
	}
	if a := p.Approvals; a != nil {
		a.Count = cmp.Or(a.Count, 1)
		a.Expire = cmp.Or(a.Expire, batch.Duration(24*time.Hour))
		a.from = parseGlobs(&faults, "approvals.from", a.From)
		faults.Check(a.Count <= maxApprovals, "approvals.count: write a number up to %d", maxApprovals)
	}
	return faults.Err()
}

// parseGlobs refuses a list in one string, which as a glob would match nothing and so turn a safeguard off.
func parseGlobs(faults *document.FaultList, field string, texts []string) (globs []*target.Target) {
	faults.Check(texts == nil || len(texts) > 0 && len(texts) <= maxGlobs,
		"%s: give from 1 to %d globs, or remove the key", field, maxGlobs)
	for _, text := range texts[:min(len(texts), maxGlobs)] {
		glob, err := target.Parse(text, target.Options{})
		faults.Check(err == nil && !strings.ContainsAny(text, ", \t"),
			"%s: %.80q is not one glob; write a list, with one name or glob in each item", field, text)
		globs = append(globs, glob)
	}
	return globs
}

func (m *MaxUnavailable) check(faults *document.FaultList) {
	faults.Check(m.Total != "" || len(m.Per) > 0,
		"max_unavailable: give total or per, like {total: 10%%, per: {rack: 1}}")
	faults.Check(len(m.Per) <= maxPerGrains,
		"max_unavailable.per: it names more than %d grains; drop some", maxPerGrains)
	for _, grain := range slices.Sorted(maps.Keys(m.Per)) {
		faults.Check(grain != "" && m.Per[grain] != "",
			"max_unavailable.per: %.40q needs a grain's name and a count from 1, like rack: 1", grain)
	}
}

func (w *Window) settle() (err error) {
	if w.Cron == "" {
		return errors.New("cron: it is missing; write when the window opens, like '0 22 * * 1-4'")
	}
	var faults document.FaultList
	w.calendar, err = calendar.New(calendar.Timing{Cron: w.Cron, Timezone: w.Timezone})
	faults.Add(err)
	faults.Check(w.For >= batch.Duration(time.Second), "for: write how long the window stays open, like 6h")
	return faults.Err()
}

func (g *Gate) settle() error {
	g.Interval = cmp.Or(g.Interval, batch.Duration(10*time.Second))
	g.Deadline = cmp.Or(g.Deadline, batch.Duration(30*time.Second))
	if err := target.CheckID(g.RunOn); err != nil {
		return fmt.Errorf("run_on: name the one minion that makes the call: %w", err)
	}
	spec := g.Spec()
	var faults document.FaultList
	faults.Add(spec.Validate())
	faults.Check(g.Interval >= shortestGateInterval,
		"interval: it is too short; write at least %s", shortestGateInterval)
	faults.Check(spec.Source() == "" && !spec.ReadsData() && g.Fun != batch.Reboot && g.Fun != batch.Fetch,
		"fun: a gate gets no file and no data, and must only ask; write cmd.run or http.query")
	return faults.Err()
}

// Spec returns the batch of one check.
func (g *Gate) Spec() batch.Spec {
	return batch.Spec{
		Target:        batch.Target{g.RunOn},
		TargetType:    "list",
		Call:          batch.Call{Fun: g.Fun, Arg: g.Arg, Kwarg: g.Kwarg, Deadline: g.Deadline},
		StoredSecrets: g.StoredSecrets,
	}
}

func (p *Policy) checkIn(v *View) error {
	var faults document.FaultList
	_, err := v.ParseTarget(p.Target)
	faults.Add(err)
	if p.Gate == nil {
		return faults.Err()
	}
	for _, name := range p.Gate.StoredSecrets {
		err := v.checkSecret("gate.stored_secrets", name)
		faults.Add(err)
		faults.Check(err != nil || v.IsForAll(name), "gate.stored_secrets: %s is set --for some; set it for all", name)
	}
	return faults.Err()
}

func anyMatches(globs []*target.Target, name string) bool {
	return slices.ContainsFunc(globs, func(glob *target.Target) bool {
		verdict, _ := glob.Match(name, nil) // A glob cannot fail.
		return verdict == target.Yes
	})
}

// Binds reports whether the policy binds a job that can change things by some functions.
func (p *Policy) Binds(functions []string) bool {
	isBound := func(fun string) bool { return p.Functions == nil || anyMatches(p.functions, fun) }
	return slices.ContainsFunc(functions, isBound)
}

// Grains returns those of max_unavailable.per, in order.
func (p *Policy) Grains() []string {
	return slices.Sorted(maps.Keys(cmp.Or(p.MaxUnavailable, new(MaxUnavailable)).Per))
}

// Admits reports whether the approvals of a user count.
func (a *Approvals) Admits(user string, isAdmin bool) bool {
	return a.From == nil && isAdmin || anyMatches(a.from, user)
}

// Approvers says for people who may approve.
func (a *Approvals) Approvers() string { return cmp.Or(strings.Join(a.From, " or "), "an admin") }

// WindowAt reports whether any window is open at a time, and when that may next change. That is zero if it never will.
func (p *Policy) WindowAt(now time.Time) (open bool, until time.Time) {
	for _, w := range p.Windows {
		opens := w.calendar.Next(now.Add(-time.Duration(w.For)))
		switch {
		case opens.IsZero():
		case !opens.After(now):
			return true, opens.Add(time.Duration(w.For))
		case until.IsZero() || opens.Before(until):
			until = opens
		}
	}
	return false, until
}

// Rules says in words what the policy demands.
func (p *Policy) Rules() (rules []string) {
	if m := p.MaxUnavailable; m != nil {
		if m.Total != "" {
			rules = append(rules, fmt.Sprintf("at most %s unavailable", m.Total))
		}
		for _, grain := range p.Grains() {
			rules = append(rules, fmt.Sprintf("at most %s unavailable per %s", m.Per[grain], grain))
		}
	}
	for _, w := range p.Windows {
		rules = append(rules, fmt.Sprintf("a window of %s from '%s' %s", w.For, w.Cron, cmp.Or(w.Timezone, "UTC")))
	}
	if g := p.Gate; g != nil {
		rules = append(rules, fmt.Sprintf("the gate %s on %s", g.Fun, g.RunOn))
	}
	if a := p.Approvals; a != nil {
		from := cmp.Or(strings.Join(a.From, ", "), "the admins")
		rules = append(rules, fmt.Sprintf("approval by %d of %s", a.Count, from))
	}
	return rules
}

// AsksForApprovals reports whether any policy does.
func (v *View) AsksForApprovals() bool {
	return slices.ContainsFunc(v.current[KindPolicy], func(d *Document) bool {
		p := BodyOf[Policy](d)
		return p != nil && p.Approvals != nil
	})
}
