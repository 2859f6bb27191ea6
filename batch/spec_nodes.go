package batch

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/brine/brine/batch/document"
)

const maxNodes = 1000

// Nodes asks to borrow machines, all from one provider.
type Nodes struct {
	// Label and Count, which is 1 by default, are short for Labels with one entry.
	Label  string           `json:"label,omitempty"`
	Count  Count            `json:"count,omitempty"`
	Labels map[string]Count `json:"labels,omitempty"`
	// Provider is preferred for as long as it may serve the request.
	Provider string `json:"provider,omitempty"`
	// Requests are served by Priority, then RelativePriority, the lowest first, and then by age.
	// The first is 0 by default or, for a step, that of its job.
	Priority         *int `json:"priority,omitempty"`
	RelativePriority int  `json:"relative_priority,omitempty"`
	// Reuse, if false, takes only machines that are made for this request.
	Reuse *bool `json:"reuse,omitempty" blank:"refuse"`
	// Wait is the time after which the request fails; 30 minutes by default.
	Wait Duration `json:"wait,omitempty"`
}

// Wanted returns the number of machines for each label.
func (n Nodes) Wanted() map[string]Count {
	if n.Label != "" {
		return map[string]Count{n.Label: cmp.Or(n.Count, 1)}
	}
	return n.Labels
}

// Total returns the number of machines.
func (n Nodes) Total() (total int) {
	for _, count := range n.Wanted() {
		total += min(int(count), maxNodes+1)
	}
	return total
}

// String reads like "builder=2,tester=1".
func (n Nodes) String() string {
	var parts []string
	wanted := n.Wanted()
	for _, label := range slices.Sorted(maps.Keys(wanted)) {
		parts = append(parts, fmt.Sprintf("%s=%d", label, wanted[label]))
	}
	return strings.Join(parts, ",")
}

// Validate returns every fault, one a line. Whether any provider has the labels is for the master to say.
func (n Nodes) Validate() error {
	var f document.FaultList
	f.Check(n.Label != "" || len(n.Labels) > 0, "label: none is given; name one of the providers' labels")
	f.Check(len(n.Labels) == 0 || n.Label == "" && n.Count == 0,
		"labels: they stand in place of label and count; give one or the other")
	for _, label := range slices.Sorted(maps.Keys(n.Wanted())) {
		f.Check(isName(label) && n.Wanted()[label] > 0, "label: %.40q needs a name and a count from 1", label)
	}
	f.Check(n.Total() <= maxNodes, "count: a request is for at most %d machines; split it", maxNodes)
	f.Check(n.Provider == "" || isName(n.Provider),
		"provider: %.40q is not a provider's name; `brine nodes providers` lists them", n.Provider)
	f.Check(n.Wait >= 0, "wait: it cannot be negative; leave it out")
	return f.Err()
}
