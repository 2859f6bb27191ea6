package document

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the known name that a mistyped one most likely meant: the
// first at the least edit distance, ignoring case. It is empty if none is known.
func Nearest(name string, known []string) string {
	const longest = 200 // The distance costs time in proportion to the length.
	name = strings.ToLower(name[:min(len(name), longest)])
	best := ""
	least := -1
	for _, k := range known {
		if d := levenshtein.ComputeDistance(name, strings.ToLower(k)); least < 0 || d < least {
			best = k
			least = d
		}
	}
	return best
}
