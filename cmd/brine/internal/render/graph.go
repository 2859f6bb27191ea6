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
			if all = append(all, n); s.Definition != nil {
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
			rows = append(rows, []string{fmt.Sprint(indent, n.Stage), n.Name, cmp.Or(strings.Join(n.Needs, ", "), "-"), Shorten(n.Does, 60)})
		}
		return Table(w, rows)
	}
	// A step's name needs no escape. In Mermaid it could be a keyword, so there it is only a label.
	begin, box, arrow, dotted, end := "digraph {\n", "    %[1]s;\n", "    %s -> %s;\n", "    %s -> %s [style=dotted];\n", "}\n"
	ids := map[string]string{}
	for i, n := range all {
		if ids[n.Name] = `"` + n.Name + `"`; format == "mermaid" {
			ids[n.Name] = fmt.Sprint("s", i+1)
		}
	}
	if format == "mermaid" {
		begin, box, arrow, dotted, end = "flowchart TD\n", "    %s[%q]\n", "    %s --> %s\n", "    %s -.-> %s\n", ""
	}
	var out strings.Builder
	for _, n := range all {
		fmt.Fprintf(&out, box, ids[n.Name], n.Name)
	}
	for _, n := range all {
		for _, need := range n.Needs {
			fmt.Fprintf(&out, arrow, ids[need], ids[n.Name])
		}
		if slash := strings.LastIndexByte(n.Name, '/'); slash >= 0 && n.Stage == 1 {
			fmt.Fprintf(&out, dotted, ids[n.Name[:slash]], ids[n.Name])
		}
	}
	_, err := io.WriteString(w, begin+out.String()+end)
	return err
}
