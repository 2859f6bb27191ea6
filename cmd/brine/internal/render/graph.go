package render

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/brine/brine/batch/workflow"
)

// A node is a step in a graph. That of a nested workflow is named like "web/restart", and follows it.
type node struct {
	Name  string   `json:"name"`
	Stage int      `json:"stage"`
	Needs []string `json:"needs"`
	Does  string   `json:"does"`
}

func nodes(prefix string, w *workflow.Workflow) (all []node) {
	for i, stage := range w.Stages() {
		for _, name := range stage {
			s := w.Steps[name]
			n := node{Name: prefix + name, Stage: i + 1, Needs: []string{}, Does: s.Funs() + " on " + s.Target.String()}
			if s.Nodes != nil {
				n.Does += "nodes " + s.Nodes.String()
			}
			for _, need := range s.Needs {
				n.Needs = append(n.Needs, prefix+need)
			}
			all = append(all, n)
			if s.Definition != nil {
				all[len(all)-1].Does = strings.TrimSpace("workflow " + s.Workflow)
				all = append(all, nodes(n.Name+"/", s.Definition)...)
			}
		}
	}
	return all
}

// Graph draws a workflow as text, mermaid, dot or json. A dotted arrow leads from a nested workflow to its first steps.
func Graph(w io.Writer, flow *workflow.Workflow, format string) error {
	all := nodes("", flow)
	switch format {
	case "json":
		return JSON(w, all)
	case "text":
		rows := [][]string{{"STAGE", "STEP", "NEEDS", "DOES"}}
		for _, n := range all {
			indent := strings.Repeat("  ", strings.Count(n.Name, "/"))
			needs := cmp.Or(strings.Join(n.Needs, ", "), "-")
			rows = append(rows, []string{fmt.Sprint(indent, n.Stage), n.Name, needs, Shorten(n.Does, 60)})
		}
		return Table(w, rows)
	case "mermaid":
		return mermaid.draw(w, all)
	default:
		return dot.draw(w, all)
	}
}

// A graphSyntax is how one language spells a graph. A step's name needs no escape in any.
type graphSyntax struct {
	begin, end    string
	box           string // A format for a node's id and its name.
	arrow, dotted string // Formats for two ids.
	id            func(index int, name string) string
}

var dot = graphSyntax{
	begin:  "digraph {\n",
	end:    "}\n",
	box:    "    %[1]s;\n",
	arrow:  "    %s -> %s;\n",
	dotted: "    %s -> %s [style=dotted];\n",
	id:     func(_ int, name string) string { return `"` + name + `"` },
}

// In Mermaid a step's name could be a keyword, so there it is only a label.
var mermaid = graphSyntax{
	begin:  "flowchart TD\n",
	box:    "    %s[%q]\n",
	arrow:  "    %s --> %s\n",
	dotted: "    %s -.-> %s\n",
	id:     func(index int, _ string) string { return fmt.Sprint("s", index+1) },
}

func (g graphSyntax) draw(w io.Writer, all []node) error {
	ids := map[string]string{}
	for i, n := range all {
		ids[n.Name] = g.id(i, n.Name)
	}
	var out strings.Builder
	for _, n := range all {
		fmt.Fprintf(&out, g.box, ids[n.Name], n.Name)
	}
	for _, n := range all {
		for _, need := range n.Needs {
			fmt.Fprintf(&out, g.arrow, ids[need], ids[n.Name])
		}
		if slash := strings.LastIndexByte(n.Name, '/'); slash >= 0 && n.Stage == 1 {
			fmt.Fprintf(&out, g.dotted, ids[n.Name[:slash]], ids[n.Name])
		}
	}
	_, err := io.WriteString(w, g.begin+out.String()+g.end)
	return err
}
