package why

import "math/rand/v2"

// A tally counts some minions.
type tally struct {
	failures, successes, pending int
	// print is the sum of a random number for each failure and success. So equal prints mean the same minions.
	print uint64
}

func (t tally) tested() int { return t.failures + t.successes }

func (t tally) plus(u tally) tally {
	return tally{t.failures + u.failures, t.successes + u.successes, t.pending + u.pending, t.print + u.print}
}

func (t tally) minus(u tally) tally {
	return tally{t.failures - u.failures, t.successes - u.successes, t.pending - u.pending, t.print - u.print}
}

// A sample has what each minion adds to a tally. That is nothing for one that is left out.
type sample []tally

func newSample(minions []Minion) sample {
	prints := rand.New(rand.NewPCG(0, 0))
	s := make(sample, len(minions))
	for i, m := range minions {
		switch m.Fate {
		case Failure:
			s[i] = tally{failures: 1, print: prints.Uint64()}
		case Success:
			s[i] = tally{successes: 1, print: prints.Uint64()}
		case Pending:
			s[i] = tally{pending: 1}
		case Aside:
		}
	}
	return s
}

func (s sample) total() (all tally) {
	for _, t := range s {
		all = all.plus(t)
	}
	return all
}

// of counts the minions of a guess, given the sample's total.
func (s sample) of(g *guess, all tally) (sum tally) {
	for _, i := range g.minions {
		sum = sum.plus(s[i])
	}
	if g.presence == absent {
		return all.minus(sum)
	}
	return sum
}

func (s sample) remove(marked []bool) {
	for i := range s {
		if marked[i] {
			s[i] = tally{}
		}
	}
}
