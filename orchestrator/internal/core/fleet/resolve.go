package fleet

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/brine/brine/batch/target"
)

// A Query is a target, and what narrows it.
type Query struct {
	Target *target.Target
	// A minion must match every limit, and no exclude.
	Limits, Excludes []Filter
	// Sees says which minions the notices may tell of. Nil stands for all.
	Sees func(id string) bool
}

// A Filter is a limit or an exclude.
type Filter struct {
	Text string
	*target.Target
}

func (q Query) sees(id string) bool { return q.Sees == nil || q.Sees(id) }

// notice names those of some minions that it may, if there are any.
func (q Query) notice(format string, ids []string) []string {
	ids = slices.DeleteFunc(ids, func(id string) bool { return !q.sees(id) })
	if len(ids) == 0 {
		return nil
	}
	return []string{fmt.Sprintf(format, target.Names(ids))}
}

// A resolution gathers what a query makes of one minion after another.
type resolution struct {
	Query
	ids, unknown, slow []string
	// removes says of each exclude whether it has removed a minion that may be told of.
	removes []bool
}

// Resolve returns the ids that a query leaves, in the target's default order. Those of a list need not be
// members. The notices tell of those, of minions that could not be judged, and of excludes that removed nobody.
func (ms Members) Resolve(ctx context.Context, q Query) (ids, notices []string, err error) {
	r := resolution{Query: q, removes: make([]bool, len(q.Excludes))}
	var strangers []string
	listed := q.Target.Listed()
	for id, m := range ms.candidates(listed) {
		if ctx.Err() != nil {
			return nil, nil, fmt.Errorf("the target takes too long to match; simplify it: %w", ctx.Err())
		}
		verdict, err := r.judge(id, m)
		switch {
		case err != nil: // A minion chooses its grains, and must not be able to block a job with them.
			r.slow = append(r.slow, id)
		case verdict == target.Unknown:
			r.unknown = append(r.unknown, id)
		case verdict == target.Yes:
			r.ids = append(r.ids, id)
		}
		if m == nil && verdict != target.No {
			strangers = append(strangers, id)
		}
	}
	return r.ids, slices.Concat(
		q.notice("no key is accepted for %s", strangers),
		q.notice("left out because their grains are not known yet: %s", r.unknown),
		q.notice("left out because the regex takes too long on them: %s", r.slow),
		r.typos(ms),
	), nil
}

// candidates yields the listed ids, each with its member if it has one. With no list it yields all members.
func (ms Members) candidates(listed []string) iter.Seq2[string, *Member] {
	return func(yield func(string, *Member) bool) {
		for _, id := range listed {
			if !yield(id, ms.Find(id)) {
				return
			}
		}
		for i := 0; listed == nil && i < len(ms); i++ {
			if !yield(ms[i].ID, ms[i]) {
				return
			}
		}
	}
}

// Match judges a minion, whose member may be nil. It decodes the minion's grains only if its id does not decide.
func Match(t *target.Target, id string, m *Member) (target.Verdict, error) {
	verdict, err := t.Match(id, nil)
	if verdict == target.Unknown && err == nil && m != nil {
		return t.Match(id, m.Decoded())
	}
	return verdict, err
}

func (r *resolution) judge(id string, m *Member) (target.Verdict, error) {
	result := target.Yes
	for _, limit := range r.Limits {
		verdict, err := Match(limit.Target, id, m)
		if err != nil || verdict == target.No {
			return target.No, err
		}
		result = min(result, verdict)
	}
	verdict, err := Match(r.Target, id, m)
	if err != nil || verdict == target.No {
		return target.No, err
	}
	result = min(result, verdict)
	for i, exclude := range r.Excludes {
		verdict, err := Match(exclude.Target, id, m)
		if err != nil {
			return target.No, err
		}
		r.removes[i] = r.removes[i] || verdict != target.No && r.sees(id)
		result = min(result, target.Yes-verdict)
	}
	return result, nil
}

// typos tells of each exclude that removed nobody, and of unknown ids in the limits and excludes that are lists.
func (r *resolution) typos(ms Members) (notices []string) {
	for i, exclude := range r.Excludes {
		if !r.removes[i] {
			notices = append(notices, fmt.Sprintf("the exclude %.80q removes no minion", exclude.Text))
		}
	}
	for _, filter := range slices.Concat(r.Limits, r.Excludes) {
		unknown := slices.DeleteFunc(filter.Listed(), func(id string) bool { return ms.Find(id) != nil })
		const text = "a limit or an exclude lists ids for which no key is accepted: %s"
		notices = append(notices, r.notice(text, unknown)...)
	}
	return notices
}

// MissingGrains returns a notice for each grain that a query tests and that no minion has, of those that it may see.
func (ms Members) MissingGrains(ctx context.Context, q Query) (notices []string) {
	holders := func(grain string) iter.Seq[map[string]any] {
		return func(yield func(map[string]any) bool) {
			mayHave := mayHave(grain)
			for _, m := range ms {
				if ctx.Err() != nil || mayHave(m) && q.sees(m.ID) && !yield(m.Decoded()) {
					return
				}
			}
		}
	}
	names := q.Target.MissingGrains(holders)
	for _, filter := range slices.Concat(q.Limits, q.Excludes) {
		names = append(names, filter.MissingGrains(holders)...)
	}
	if ctx.Err() != nil { // The search was cut short, and proves nothing.
		return nil
	}
	nobody := "no minion"
	if q.Sees != nil {
		nobody = "no minion that your rules name"
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		const text = "%s has the grain %.80q, so a test of it matches none and its negation all"
		notices = append(notices, fmt.Sprintf(text, nobody, name))
	}
	return notices
}

// mayHave returns a test that rules out most minions which lack a grain, without decoding their grains.
func mayHave(grain string) func(*Member) bool {
	escapable := func(r rune) bool { return r < ' ' || r > '~' || strings.ContainsRune(`"\/<>&`, r) }
	if grain == "*" || strings.ContainsFunc(grain, escapable) {
		return func(*Member) bool { return true }
	}
	key := []byte(grain + `"`) // Without the opening quote, which is too common a byte to search by.
	return func(m *Member) bool {
		_, pinned := m.pinned[grain]
		return pinned || bytes.Contains(m.Grains, key)
	}
}
