package submit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/orchestrator/internal/core/catalog"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
)

// An audienceIndex finds which of many targets name a minion. Those that only list ids cost nothing for other minions.
type audienceIndex struct {
	byID     map[string][]int
	patterns []numberedPattern
}

type numberedPattern struct {
	number int
	*target.Target
}

func (x *audienceIndex) add(number int, audience catalog.Audience) {
	if x.byID == nil {
		x.byID = map[string][]int{}
	}
	for _, id := range audience.IDs {
		x.byID[id] = append(x.byID[id], number)
	}
	if audience.Pattern != nil {
		x.patterns = append(x.patterns, numberedPattern{number, audience.Pattern})
	}
}

// matching returns the numbers of the patterns that a minion matches. If one cannot judge it, that is undecided.
func (x *audienceIndex) matching(id string, grains map[string]any) (numbers []int, undecided int, decided bool) {
	for _, pattern := range x.patterns {
		verdict, err := pattern.Match(id, grains)
		if err != nil || verdict == target.Unknown {
			return nil, pattern.number, false
		}
		if verdict == target.Yes {
			numbers = append(numbers, pattern.number)
		}
	}
	return numbers, 0, true
}

// A dataChooser finds each minion's documents of the kind data.
type dataChooser struct {
	documents []*catalog.Data // The weakest first.
	index     audienceIndex
}

func newDataChooser(view *catalog.View) (c *dataChooser, err error) {
	c = new(dataChooser)
	c.documents, err = view.Data()
	if err != nil {
		return nil, err
	}
	for i, d := range c.documents {
		audience, err := view.Audience(d.Target)
		if err != nil {
			return nil, fmt.Errorf("the data %s is broken, so nobody's data is known: %w", d.Name, err)
		}
		c.index.add(i, audience)
	}
	return c, nil
}

// choose returns the numbers of a minion's documents, the weakest first.
func (c *dataChooser) choose(m *fleet.Member) ([]int, error) {
	numbers, undecided, decided := c.index.matching(m.ID, nil)
	if !decided { // Most minions' grains are never decoded.
		numbers, undecided, decided = c.index.matching(m.ID, m.Decoded())
	}
	if !decided {
		const text = "its grains do not tell whether the data %s is for it; check them with `brine minions --out json`"
		return nil, fmt.Errorf(text, c.documents[undecided].Name)
	}
	numbers = append(numbers, c.index.byID[m.ID]...)
	slices.Sort(numbers)
	return numbers, nil
}

// A secretChooser finds each minion's value of one secret.
type secretChooser struct {
	name     string
	values   []*catalog.StoredSecret
	index    audienceIndex
	fallback *catalog.StoredSecret // For the minions that no target names.
}

func newSecretChooser(view *catalog.View, name string) (*secretChooser, error) {
	c := &secretChooser{name: name, values: view.SecretValues(name)}
	for i, value := range c.values {
		if value.For == "" {
			c.fallback = value
			continue
		}
		audience, err := view.Audience(value.For)
		if err != nil {
			return nil, fmt.Errorf("stored_secrets: the target of a value of %s is broken: %w", name, err)
		}
		c.index.add(i, audience)
	}
	return c, nil
}

// choose returns a minion's value, or nil. What the minion claims of itself plays no part.
// A value for the very id beats one for a list, and that beats one for a pattern.
func (c *secretChooser) choose(m *fleet.Member) (*catalog.StoredSecret, error) {
	numbers := c.index.byID[m.ID]
	if i := slices.IndexFunc(numbers, func(n int) bool { return c.values[n].For == m.ID }); i >= 0 {
		return c.values[numbers[i]], nil
	}
	if len(numbers) == 0 {
		var decided bool
		numbers, _, decided = c.index.matching(m.ID, m.Pinned())
		if !decided {
			return nil, fmt.Errorf("a target of the secret %s takes too long to match; simplify its regex", c.name)
		}
	}
	switch len(numbers) {
	case 0:
		return c.fallback, nil
	case 1:
		return c.values[numbers[0]], nil
	}
	var targets []string
	for _, n := range numbers {
		targets = append(targets, fmt.Sprintf("%.80q", c.values[n].For))
	}
	const text = "the secret %s has a value for each of %.400s; narrow those targets, or set one for the minion's id"
	return nil, fmt.Errorf(text, c.name, strings.Join(targets, " and "))
}
