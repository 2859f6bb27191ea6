package render

import (
	"strings"
	"testing"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

func TestProviders(t *testing.T) {
	cloud := bus.ProviderState{
		Name:      "cloud",
		Kind:      "dynamic",
		Labels:    []string{"builder", "tester"},
		Launchers: []string{"l1", "l2", "l3", "l4"},
		MaxNodes:  10,
		Usage:     bus.Usage{Instances: 3, Cores: 12, RAM: 6144},
		Users:     map[string]bus.Usage{"bob": {}, "ann": {Instances: 1, Cores: 4, RAM: 2048}},
	}
	rack := bus.ProviderState{Name: "rack", Kind: "static", Labels: []string{"gpu"}, Paused: true}
	figures := []bus.LoanFigure{
		{Label: "builder", Provider: "cloud", State: bus.LoanFulfilled, Count: 4, Wait: batch.Duration(time.Minute)},
		{Label: "gpu", State: bus.LoanRequested},
	}
	reply := bus.ProvidersReply{Providers: []bus.ProviderState{cloud, rack}, Requests: figures}
	var got strings.Builder
	must(t, Table(&got, Providers(reply)))
	expectGolden(t, "providers", got.String())
}
