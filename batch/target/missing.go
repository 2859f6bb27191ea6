package target

import (
	"iter"
	"slices"
	"strconv"
	"strings"
)

// maxMissing bounds the grains that one target is told of, since finding each means checking every minion.
const maxMissing = 5

// A grainUse is a grain that a target tests. Its last keys may turn out to be the start of the pattern.
type grainUse struct {
	keys      []string
	delimiter string
}

func (p *parser) use(keys []string, delimiter string) {
	if !slices.ContainsFunc(p.uses, func(u grainUse) bool { return slices.Equal(u.keys, keys) }) {
		p.uses = append(p.uses, grainUse{keys, delimiter})
	}
}

// MissingGrains names the first few grains that the target tests, also through nodegroups, and that no minion has.
// holders yields the grains of minions. It may pass over those that lack the top-level grain which it is given.
func (t *Target) MissingGrains(holders func(grain string) iter.Seq[map[string]any]) (names []string) {
	missing := 0
	for _, u := range *t.uses {
		found := 0
		for grains := range holders(u.keys[0]) {
			found = max(found, keysFound(u.keys, grains))
			if found == len(u.keys) {
				break
			}
		}
		if found == len(u.keys) {
			continue
		}
		if name := strings.Join(u.keys[:found+1], u.delimiter); !slices.Contains(names, name) {
			names = append(names, name)
		}
		missing++
		if missing == maxMissing {
			break
		}
	}
	return names
}

// keysFound returns how many keys lead into a value before one is missing. It goes the ways of [grain.matchFrom].
func keysFound(keys []string, value any) (found int) {
	if len(keys) == 0 {
		return 0
	}
	switch value := value.(type) {
	case map[string]any:
		if child, has := value[keys[0]]; has {
			return 1 + keysFound(keys[1:], child)
		}
		if keys[0] == "*" {
			for _, child := range value {
				found = max(found, 1+keysFound(keys[1:], child))
			}
		}
		return found
	case []any:
		if _, err := strconv.Atoi(keys[0]); err == nil && len(value) > 0 {
			for _, member := range value {
				found = max(found, 1+keysFound(keys[1:], member))
			}
		}
		for _, member := range value {
			found = max(found, keysFound(keys, member))
		}
		return found
	default: // The rest is the pattern.
		return len(keys)
	}
}
