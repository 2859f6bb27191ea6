package nodes

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/batch/workflow"
	"github.com/brine/brine/bus"
)

const maxName = 24 // Two of them and a serial make a machine's id, which should do for a host name.

// Providers are those of a master's config and of the catalog, in the order in which they are offered a request.
type Providers []bus.Provider

// Validate returns every fault, one a line, except those that [Providers.Unusable] names.
func (ps Providers) Validate(nodegroups map[string][]string) error {
	standIns := map[string][]string{} // A fault inside a nodegroup must not stop the master.
	for name := range nodegroups {
		standIns[name] = []string{"*"}
	}
	var faults document.FaultList
	for i := range ps {
		for _, fault := range ps.faultsOf(&ps[i], standIns) {
			faults.Addf("providers[%d].%w", i, fault)
		}
	}
	return faults.Err()
}

// FaultsOf returns the faults of one provider, each starting with its field.
func FaultsOf(p bus.Provider, nodegroups map[string][]string) document.FaultList {
	alone := Providers{p}
	return alone.faultsOf(&alone[0], nodegroups)
}

func (ps Providers) faultsOf(p *bus.Provider, nodegroups map[string][]string) (faults document.FaultList) {
	faults.Add(checkName("name", p.Name))
	faults.Check(ps.find(p.Name) == p, "name: another provider is named %.40q; choose another", p.Name)
	faults.Add(checkTarget("launchers", p.Launchers, nodegroups))
	faults.Check(len(p.Labels) > 0, "labels: there are none; add some")
	faults.Check(p.Launchers == "" || p.MaxNodes > 0,
		"max_nodes: a provider that makes machines needs a limit; give one")
	faults.Check(p.MaxConcurrency == nil || *p.MaxConcurrency >= 0,
		"max_concurrency: it cannot be negative; write 0 to pause the provider")
	warm := 0
	for _, name := range slices.Sorted(maps.Keys(p.Labels)) {
		faults = append(faults, faultsOfLabel(p, name, nodegroups)...)
		warm += p.Labels[name].MinReady
	}
	faults.Check(p.MaxNodes == 0 || warm <= int(p.MaxNodes),
		"max_nodes: it is less than the %d that min_ready adds up to; raise it", warm)
	return faults
}

func faultsOfLabel(p *bus.Provider, name string, nodegroups map[string][]string) (faults document.FaultList) {
	l := p.Labels[name]
	path := "labels." + name
	faults.Add(checkName("labels", name))
	faults.Add(checkTarget(path+".tgt", l.Target, nodegroups))
	lends := l.Target != ""
	makes := l.Create != "" || l.Delete != "" || p.Launchers != ""
	switch {
	case lends && makes:
		faults.Addf("%s: tgt lends enrolled minions, while launchers, create and delete make machines; "+
			"a provider does one or the other", path)
	case lends:
		faults.Check(l.MinReady == 0 && l.LaunchTimeout == 0,
			"%s: min_ready and launch_timeout are for machines that are made; remove them", path)
	default:
		faults.Check(l.Create != "" && l.Delete != "" && p.Launchers != "",
			"%s: it needs tgt, or else create, delete and the provider's launchers", path)
	}
	faults.Check(min(l.MinReady, l.Cores, l.RAM) >= 0,
		"%s: min_ready, cores and ram cannot be negative; leave them out", path)
	return faults
}

func checkName(field, name string) error {
	if target.CheckID(name) != nil || len(name) > maxName {
		return fmt.Errorf("%s: %.40q is not a name; write up to %d letters, digits, . - and _", field, name, maxName)
	}
	return nil
}

// checkTarget accepts an empty target.
func checkTarget(field, text string, nodegroups map[string][]string) error {
	_, err := target.ParseStored(text, target.Options{Type: "compound", Nodegroups: nodegroups})
	if text != "" && err != nil {
		return fmt.Errorf("%s: %w", field, err)
	}
	return nil
}

// Unusable returns a fault for each label that has no machines because its target, or its launchers', is refused.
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
	var faults document.FaultList
	known := ps.labels()
	for _, label := range slices.Sorted(maps.Keys(n.Wanted())) {
		if len(known) == 0 {
			return errors.New("label: the master has no providers; add some to the catalog")
		}
		if !slices.Contains(known, label) {
			nearest := document.Nearest(label, known)
			faults.Addf("label: no provider has the label %.40q; the nearest is %q", label, nearest)
		}
		faults.Add(ps.checkUsable(label, nodegroups))
	}
	return faults.Err()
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

// RequestsOf yields what the steps of a workflow borrow, at any depth, each with the path of its field.
func RequestsOf(w *workflow.Workflow) iter.Seq2[string, batch.Nodes] {
	return func(yield func(string, batch.Nodes) bool) {
		for path, level := range w.Levels() {
			for _, name := range slices.Sorted(maps.Keys(level.Steps)) {
				wanted := level.Steps[name].Nodes
				if wanted != nil && !yield(path+"steps."+name+".nodes", *wanted) {
					return
				}
			}
		}
	}
}
