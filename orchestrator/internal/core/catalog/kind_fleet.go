package catalog

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/loans/nodes"
)

// These two kinds may also stand in a master's config.

// A Nodegroup is a compound target with a name.
type Nodegroup struct {
	Header
	Target string `json:"tgt"`
}

func (n *Nodegroup) settle(bus.DocumentContent) error {
	if strings.TrimSpace(n.Target) == "" {
		return errors.New("tgt: it is missing; write a compound target, like G@role:web")
	}
	return nil
}

// words returns its definition. The parentheses keep one word from being read as a config's regex or list.
func (n *Nodegroup) words() []string {
	return slices.Concat([]string{"("}, strings.Fields(n.Target), []string{")"})
}

func (n *Nodegroup) checkIn(v *View) error {
	if err := v.checkClash(KindNodegroup, n.Name); err != nil {
		return err
	}
	_, err := v.ParseTarget(n.Target)
	return err
}

// A Provider is a source of machines.
type Provider struct {
	Kind        string `json:"kind"`
	Description string `json:"description,omitempty"`
	bus.Provider
}

func (*Provider) settle(bus.DocumentContent) error { return nil }

func (p *Provider) checkIn(v *View) error {
	faults := nodes.FaultsOf(p.Provider, v.Nodegroups)
	faults.Add(v.checkClash(KindProvider, p.Name))
	if len(faults) == 0 {
		faults = nodes.Providers{p.Provider}.Unusable(v.Nodegroups)
	}
	return faults.Err()
}

// CheckNodes refuses a request for a label that no provider has, or can serve.
func (v *View) CheckNodes(wanted batch.Nodes) error { return v.Providers.Check(wanted, v.Nodegroups) }

func (v *View) clashes(name bus.DocumentName) bool {
	_, isNodegroup := v.config.Nodegroups[name.Name]
	isProvider := slices.ContainsFunc(v.config.Providers, func(p bus.Provider) bool { return p.Name == name.Name })
	return name.Kind == KindNodegroup && isNodegroup || name.Kind == KindProvider && isProvider
}

func (v *View) checkClash(kind, name string) error {
	if v.clashes(bus.DocumentName{Kind: kind, Name: name}) {
		return fmt.Errorf("name: the master's config has a %s %s too; rename this one, or remove that one", kind, name)
	}
	return nil
}

// joinConfig sets the view's nodegroups and providers. If the config has gained a document's name, the config wins.
func (v *View) joinConfig() {
	v.Nodegroups = map[string][]string{}
	for d := range v.All(KindNodegroup) {
		if n := BodyOf[Nodegroup](d); n != nil {
			v.Nodegroups[d.Name] = n.words()
		}
	}
	maps.Copy(v.Nodegroups, v.config.Nodegroups)
	v.Providers = slices.Clone(v.config.Providers)
	for d := range v.All(KindProvider) {
		if p := BodyOf[Provider](d); p != nil && !v.clashes(d.DocumentName) {
			v.Providers = append(v.Providers, p.Provider)
		}
	}
}

// checkConfig refuses a change that would break a nodegroup of the config.
func (ch *Change) checkConfig() error {
	var faults document.FaultList
	for _, name := range slices.Sorted(maps.Keys(ch.base.config.Nodegroups)) {
		_, before := ch.base.ParseTarget("N@" + name)
		_, after := ch.next.ParseTarget("N@" + name)
		faults.Check(before != nil || after == nil,
			"the nodegroup %s of the master's config would break: %w", name, after)
	}
	return faults.Err()
}
