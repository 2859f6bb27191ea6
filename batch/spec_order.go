package batch

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/brine/brine/batch/target"
)

// Reorder applies the spec's order to ids that are in their default order.
// Minions that lack the grain to order by go last, and ties keep their places.
func (s Spec) Reorder(ids []string, grains func(id string) map[string]any, random *rand.Rand) {
	if s.Order == "random" {
		random.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	}
	name, byGrain := strings.CutPrefix(s.Order, "grain:")
	if !byGrain {
		return
	}
	keys := make(map[string]string, len(ids))
	for _, id := range ids {
		keys[id] = "z"
		if value, ok := target.Grain(grains(id), name, cmp.Or(s.Delimiter, ":")); ok {
			keys[id] = "a" + fmt.Sprint(value)
		}
	}
	slices.SortStableFunc(ids, func(a, b string) int { return CompareIDs(keys[a], keys[b]) })
}

// CompareIDs is the natural order of minion ids, in which web2 precedes web10.
func CompareIDs(a, b string) int {
	same := 0 // Ids tend to share a long start, which counts up to a number that it ends in.
	for i := 0; i < min(len(a), len(b)) && a[i] == b[i]; i++ {
		if a[i] < '0' || a[i] > '9' {
			same = i + 1
		}
	}
	for x, y := a[same:], b[same:]; x != "" || y != ""; {
		i, j := leadingDigits(x), leadingDigits(y)
		var order int
		if i > 0 && j > 0 {
			m, n := strings.TrimLeft(x[:i], "0"), strings.TrimLeft(y[:j], "0")
			order = cmp.Or(cmp.Compare(len(m), len(n)), cmp.Compare(m, n))
		} else {
			i, j = min(len(x), 1), min(len(y), 1)
			order = cmp.Compare(x[:i], y[:j])
		}
		if order != 0 {
			return order
		}
		x, y = x[i:], y[j:]
	}
	return cmp.Compare(a, b) // They differ in leading zeros at most.
}

func leadingDigits(s string) (n int) {
	for n < len(s) && '0' <= s[n] && s[n] <= '9' {
		n++
	}
	return n
}
