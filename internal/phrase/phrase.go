// Package phrase has the bits of text that more than one of Brine's programs write.
package phrase

import (
	"fmt"
	"strings"

	"github.com/brine/brine/batch"
)

// Narrowing describes each limit and exclude of a spec, for people. A long one is cut short.
func Narrowing(spec batch.Spec) (phrases []string) {
	for _, limit := range spec.Limit {
		phrases = append(phrases, fmt.Sprintf("limited to %.200q", limit))
	}
	for _, exclude := range spec.Exclude {
		phrases = append(phrases, fmt.Sprintf("excluding %.200q", exclude))
	}
	return phrases
}

// ConfigFault makes text fit for a minion's hello: one line of at most 500 characters.
func ConfigFault(text string) string {
	return fmt.Sprintf("%.500s", strings.ReplaceAll(text, "\n", "; "))
}
