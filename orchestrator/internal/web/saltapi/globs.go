package saltapi

import (
	"fmt"
	"slices"
	"strings"

	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/orchestrator/internal/web/httpauth"
)

type glob struct {
	text   string
	parsed *target.Target
}

func (g glob) matches(text string) bool {
	verdict, _ := g.parsed.Match(text, nil) // A glob cannot fail.
	return verdict == target.Yes
}

type globs []glob

// parseGlobs reads a list, each item of which may have several globs with commas between them.
func parseGlobs(argument string, list []string, most int) (all globs, err error) {
	for _, item := range list {
		for text := range strings.SplitSeq(item, ",") {
			text = strings.TrimSpace(text)
			parsed, err := target.Parse(text, target.Options{})
			if err != nil {
				return nil, httpauth.Invalid(fmt.Errorf("%s: %w", argument, err))
			}
			if len(all) == most {
				return nil, httpauth.Invalid(fmt.Errorf("%s: it has over %d globs; give fewer", argument, most))
			}
			all = append(all, glob{text, parsed})
		}
	}
	return all, nil
}

// pass reports whether some glob matches some text, or there are no globs.
func (all globs) pass(texts ...string) bool {
	matchesOne := func(g glob) bool { return slices.ContainsFunc(texts, g.matches) }
	return len(all) == 0 || slices.ContainsFunc(all, matchesOne)
}
