package nodes

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
)

const maxName = 24 // Two of them and a serial make a machine's id, which should do for a host name.

// Providers are those of a master's config, in the order in which they are offered a request.
type Providers []bus.Provider

// Validate returns every fault, one a line, but for those that [Providers.Unusable] names.
func (ps Providers) Validate(nodegroups map[string][]string) error {
	var faults []error
	standIns := map[string][]string{} // A fault inside a nodegroup must not stop the master.
	for name := range nodegroups {
		standIns[name] = []string{"*"}
	}
	for i, p := range ps {
		check := func(ok bool, format string, args ...any) {
			if !ok {
				faults = append(faults, fmt.Errorf("providers[%d].%w", i, fmt.Errorf(format, args...)))
			}
		}
		checkName := func(field, name string) {
			check(target.CheckID(name) == nil && len(name) <= maxName, "%s: %.40q is not a name; write up to %d letters, digits, . - and _", field, name, maxName)
		}
		checkTarget := func(field, text string) {
			_, err := target.ParseStored(text, target.Options{Type: "compound", Nodegroups: standIns})
			check(text == "" || err == nil, "%s: %w", field, err)
		}
		checkName("name", p.Name)
		check(ps.find(p.Name) == &ps[i], "name: another provider is named %.40q; choose another", p.Name)
		checkTarget("launchers", p.Launchers)
		check(len(p.Labels) > 0, "labels: there are none; add some")
		check(p.Launchers == "" || p.MaxNodes > 0, "max_nodes: a provider that makes machines needs a limit; give one")
		check(p.MaxConcurrency == nil || *p.MaxConcurrency >= 0, "max_concurrency: it cannot be negative; write 0 to pause the provider")
		warm := 0
		for _, name := range slices.Sorted(maps.Keys(p.Labels)) {
			l, path := p.Labels[name], "labels."+name
			checkName("labels", name)
			checkTarget(path+".tgt", l.Target)
			switch makes := l.Create != "" || l.Delete != ""; {
			case l.Target != "" && (makes || p.Launchers != ""):
				check(false, "%s: tgt lends enrolled minions, while launchers, create and delete make machines; a provider does one or the other", path)
			case l.Target != "":
				check(l.MinReady == 0 && l.LaunchTimeout == 0, "%s: min_ready and launch_timeout are for machines that are made; remove them", path)
			default:
				check(l.Create != "" && l.Delete != "" && p.Launchers != "", "%s: it needs tgt, or else create, delete and the provider's launchers", path)
			}
			check(min(l.MinReady, l.Cores, l.RAM) >= 0, "%s: min_ready, cores and ram cannot be negative; leave them out", path)
			warm += l.MinReady
		}
		check(p.MaxNodes == 0 || warm <= int(p.MaxNodes), "max_nodes: it is less than the %d that min_ready adds up to; raise it", warm)
	}
	return errors.Join(faults...)
}

// Unusable says of each label that has no machines because its target, or that of its launchers, is refused, why.
func (ps Providers) Unusable(nodegroups map[string][]string) (faults []error) {
	for _, p := range ps {
		for _, label := range slices.Sorted(maps.Keys(p.Labels)) {
			if err := unusable(p, label, nodegroups); err != nil {
				faults = append(faults, err)
			}
		}
	}
	return faults
}

func unusable(p bus.Provider, label string, nodegroups map[string][]string) error {
	text := cmp.Or(p.Labels[label].Target, p.Launchers)
	if _, err := target.Parse(text, target.Options{Type: "compound", Nodegroups: nodegroups}); err != nil {
		return fmt.Errorf("provider %s cannot serve the label %s: %w", p.Name, label, err)
	}
	return nil
}

// checkUsable refuses a label unless one of the providers that have it can serve it.
func (ps Providers) checkUsable(label string, nodegroups map[string][]string) (err error) {
	for _, p := range ps {
		if _, has := p.Labels[label]; !has {
			continue
		}
		fault := unusable(p, label, nodegroups)
		if fault == nil {
			return nil
		}
		err = fmt.Errorf("label: %w", fault)
	}
	return err
}

func (ps Providers) find(name string) *bus.Provider {
	if i := slices.IndexFunc(ps, func(p bus.Provider) bool { return p.Name == name }); i >= 0 {
		return &ps[i]
	}
	return nil
}

func (ps Providers) labels() (labels []string) {
	for _, p := range ps {
		labels = slices.AppendSeq(labels, maps.Keys(p.Labels))
	}
	return slices.Compact(slices.Sorted(slices.Values(labels)))
}

// Check refuses a request for a label that no provider has, or can serve.
func (ps Providers) Check(n batch.Nodes, nodegroups map[string][]string) error {
	var faults []error
	known := ps.labels()
	for _, label := range slices.Sorted(maps.Keys(n.Wanted())) {
		if len(known) == 0 {
			return errors.New("label: the master has no providers; add some to its config")
		} else if !slices.Contains(known, label) {
			faults = append(faults, fmt.Errorf("label: no provider has the label %.40q; the nearest is %q", label, document.Nearest(label, known)))
		}
		faults = append(faults, ps.checkUsable(label, nodegroups))
	}
	return errors.Join(faults...)
}

// Candidates returns the minions that could serve a request, with made-up ids for machines that are yet to be made.
func (ps Providers) Candidates(n batch.Nodes, selected func(target string) []string) (ids []string) {
	for _, p := range ps {
		for _, label := range slices.Sorted(maps.Keys(n.Wanted())) {
			if l, has := p.Labels[label]; has && l.Target != "" {
				ids = append(ids, selected(l.Target)...)
			} else if has {
				ids = append(ids, p.Name+"-"+label+"-0000000000", p.Name+"-"+label+"-zzzzzzzzzzzz")
			}
		}
	}
	return ids
}

func launchTimeout(l bus.Label) time.Duration {
	return cmp.Or(time.Duration(l.LaunchTimeout), 10*time.Minute)
}
