package workflow

import (
	"math/big"
	"slices"
)

// Stages returns the steps by how long their longest chain of needs is, each stage in natural order.
func (w *Workflow) Stages() [][]string {
	g := w.graph()
	var stages [][]string
	for _, name := range w.names() {
		depth := g.nodes[name].depth
		for len(stages) <= depth {
			stages = append(stages, nil)
		}
		stages[depth] = append(stages[depth], name)
	}
	return stages
}

const maxCycles = 10

// A graph is what follows from the needs, even of a workflow that is not valid.
type graph struct {
	steps map[string]*Step
	nodes map[string]*node
	// cycles each start and end with the same step, which needs the next.
	cycles [][]string
}

type node struct {
	index, depth int
	before       big.Int // A bit for each step that it needs, directly or not.
	visiting     bool
}

func (w *Workflow) graph() *graph {
	g := &graph{steps: w.Steps, nodes: make(map[string]*node, len(w.Steps))}
	for _, name := range w.names() {
		g.visit([]string{name})
	}
	return g
}

// visit returns the node of the last step on a path.
func (g *graph) visit(path []string) *node {
	name := path[len(path)-1]
	n := g.nodes[name]
	if n != nil {
		if n.visiting && len(g.cycles) < maxCycles {
			g.cycles = append(g.cycles, slices.Clone(path[slices.Index(path, name):]))
		}
		return n
	}
	n = &node{index: len(g.nodes), visiting: true}
	g.nodes[name] = n
	if g.steps[name] != nil {
		for _, need := range g.steps[name].Needs {
			if _, exists := g.steps[need]; exists {
				first := g.visit(append(path, need))
				n.depth = max(n.depth, first.depth+1)
				n.before.Or(&n.before, &first.before).SetBit(&n.before, first.index, 1)
			}
		}
	}
	n.visiting = false
	return n
}

func (g *graph) needs(name, other string) bool {
	return g.nodes[name].before.Bit(g.nodes[other].index) == 1
}
