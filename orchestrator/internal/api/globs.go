package api

import (
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/batch/target"
)

// A glob is a filter of a request. The zero value takes every name.
type glob struct{ pattern *target.Target }

func parseGlob(faults *document.FaultList, field, text string) glob {
	if text == "" {
		return glob{}
	}
	pattern, err := target.Parse(text, target.Options{})
	if err != nil {
		faults.Addf("%s: %w", field, err)
	}
	return glob{pattern}
}

func (g glob) isSet() bool { return g.pattern != nil }

func (g glob) matches(name string) bool {
	if !g.isSet() {
		return true
	}
	verdict, _ := g.pattern.Match(name, nil) // A glob cannot fail.
	return verdict == target.Yes
}
