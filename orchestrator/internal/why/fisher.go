package why

import (
	"math"
	"slices"
)

// fisher is the one-sided exact test for one set of failures and successes.
// It works in logarithms, since the p of a large job can be too small for a float.
type fisher struct {
	all           tally
	logFactorials []float64
}

func newFisher(all tally) fisher {
	f := fisher{all, make([]float64, all.tested()+1)}
	for n := 2; n <= all.tested(); n++ {
		f.logFactorials[n] = f.logFactorials[n-1] + math.Log(float64(n))
	}
	return f
}

func (f fisher) logChoose(n, k int) float64 {
	return f.logFactorials[n] - f.logFactorials[k] - f.logFactorials[n-k]
}

// logChance is the chance that minions picked at random are exactly so many failures and successes.
func (f fisher) logChance(failures, successes int) float64 {
	ways := f.logChoose(f.all.failures, failures) + f.logChoose(f.all.successes, successes)
	return ways - f.logChoose(f.all.tested(), failures+successes)
}

// isRaised reports whether some minions have more than their share of the failures.
func (f fisher) isRaised(t tally) bool {
	return int64(t.failures)*int64(f.all.successes) > int64(t.successes)*int64(f.all.failures)
}

// logP is the chance that as many minions, picked at random, have at least as many failures. They must be raised.
func (f fisher) logP(t tally) float64 {
	const negligible = 1e-17
	sum, term := 1.0, 1.0
	for failures := t.failures; term > negligible; failures++ {
		successes := t.tested() - failures
		term *= float64(f.all.failures-failures) / float64(failures+1)
		term *= float64(successes) / float64(f.all.successes-successes+1)
		sum += term
	}
	return f.logChance(t.failures, t.successes) + math.Log(sum)
}

// leastP is the smallest p that so many minions could have, whichever had failed.
func (f fisher) leastP(minions int) float64 {
	failures := min(minions, f.all.failures)
	return math.Exp(f.logChance(failures, minions-failures))
}

// tarone returns the number by which Bonferroni's correction must multiply, given each test's least p.
// A test that could never reach the corrected level can give no false finding, and need not be paid for.
// So the number is the least k for which at most k tests could reach level/k. It is 0 if none could reach the level.
func tarone(leastPs []float64) (k int) {
	slices.Sort(leastPs)
	for k < len(leastPs) && leastPs[k] <= level/float64(max(k, 1)) {
		k++
	}
	return k
}
