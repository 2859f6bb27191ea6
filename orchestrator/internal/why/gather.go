package why

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
)

// maxItems bounds the keys and values that are read, of all grains of all minions together.
const maxItems = 2_000_000

// gather returns all the guesses, in no order, and a notice if some grains were left out.
func gather(e Evidence) (guesses []*guess, notices []string) {
	root := new(node)
	tooLarge := largestGrains(e.Minions, maxItems)
	sites := map[string]*guess{}
	for i, m := range e.Minions {
		for name, value := range m.Grains {
			if !tooLarge[name] {
				root.child(name).add(i, value)
			}
		}
		if m.Site == "" {
			continue
		}
		if sites[m.Site] == nil {
			sites[m.Site] = &guess{kind: bus.FindingSite, value: m.Site}
		}
		sites[m.Site].add(i)
	}
	guesses = root.appendGuesses(slices.Collect(maps.Values(sites)), nil)
	for _, job := range e.Earlier {
		guesses = append(guesses, &guess{kind: bus.FindingJob, jid: job.JID, value: job.What, minions: job.On})
	}
	if len(tooLarge) > 0 {
		names := slices.Sorted(maps.Keys(tooLarge))
		for i, name := range names {
			names[i] = shown(name)
		}
		notices = []string{"the search was cut short, and left out the largest grains: " + target.Names(names)}
	}
	return guesses, notices
}

// largestGrains returns the grains that must be left out for the rest to have at most so many items.
// Each is left out for all minions, since a grain that was read on only some would tell those apart.
func largestGrains(minions []Minion, most int) map[string]bool {
	sizes := map[string]int{}
	total := 0
	for _, m := range minions {
		for name, value := range m.Grains {
			size := sizeOf(value)
			sizes[name] += size
			total += size
		}
	}
	largestFirst := func(a, b string) int { return cmp.Or(cmp.Compare(sizes[b], sizes[a]), cmp.Compare(a, b)) }
	largest := map[string]bool{}
	for _, name := range slices.SortedFunc(maps.Keys(sizes), largestFirst) {
		if total <= most {
			break
		}
		largest[name] = true
		total -= sizes[name]
	}
	return largest
}

func sizeOf(value any) int {
	size := 1
	switch value := value.(type) {
	case map[string]any:
		for _, child := range value {
			size += sizeOf(child)
		}
	case []any:
		for _, item := range value {
			size += sizeOf(item)
		}
	}
	return size
}

// A node is one path into the grains of all minions.
type node struct {
	holders  guess
	values   map[string]*guess
	children map[string]*node
}

func (n *node) child(key string) *node {
	child := n.children[key]
	if child == nil {
		if n.children == nil {
			n.children = map[string]*node{}
		}
		child = new(node)
		n.children[key] = child
	}
	return child
}

// add reads a value as a target does: each item of a list stands for the list, and a plain value is its text.
func (n *node) add(minion int, value any) {
	n.holders.add(minion)
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			n.child(key).add(minion, child)
		}
	case []any:
		for _, item := range value {
			n.add(minion, item)
		}
	case string:
		n.addText(minion, value)
	case json.Number:
		n.addText(minion, value.String())
	case nil:
		n.addText(minion, "None")
	default:
		n.addText(minion, fmt.Sprint(value))
	}
}

func (n *node) addText(minion int, text string) {
	g := n.values[text]
	if g == nil {
		if n.values == nil {
			n.values = map[string]*guess{}
		}
		g = &guess{kind: bus.FindingGrain, value: text}
		n.values[text] = g
	}
	g.add(minion)
}

// appendGuesses adds those of the paths below the node: each value, that the path is there, and that it is not.
// What only one minion has is nothing in common, which spares ids and addresses all further work.
func (n *node) appendGuesses(guesses []*guess, path []string) []*guess {
	for key, child := range n.children {
		holders := child.holders.minions
		if len(holders) < 2 {
			continue
		}
		path := append(slices.Clip(path), key)
		for _, presence := range []bus.Presence{present, absent} {
			guesses = append(guesses, &guess{kind: bus.FindingGrain, path: path, presence: presence, minions: holders})
		}
		for _, g := range child.values {
			if len(g.minions) > 1 {
				g.path = path
				guesses = append(guesses, g)
			}
		}
		guesses = child.appendGuesses(guesses, path)
	}
	return guesses
}
