package render

import (
	"strings"
	"testing"

	"github.com/brine/brine/batch/workflow"
)

func TestGraphInEachFormat(t *testing.T) {
	flow := parse[workflow.Workflow](t, `
steps:
  build: {nodes: {label: builder}, fun: cmd.run}
  web:
    needs: build
    workflow: web.yaml
    definition:
      steps:
        install: {tgt: web*, fun: pkg.install}
        restart: {tgt: web*, fun: service.restart, needs: install}
  end: {tgt: lb, fun: test.ping, needs: [build, web]}
`)
	for _, format := range []string{"text", "dot", "mermaid", "json"} {
		var got strings.Builder
		must(t, Graph(&got, &flow, format))
		expectGolden(t, "graph-"+format, got.String())
	}
}
