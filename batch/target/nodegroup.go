package target

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/brine/brine/batch/document"
)

func (p *parser) nodegroup(name string) (matcher, error) {
	definition, ok := p.nodegroups[name]
	switch {
	case len(p.nodegroups) == 0:
		return nil, fmt.Errorf("unknown nodegroup %q; define it in the catalog, or in the master's config", name)
	case !ok:
		return nil, fmt.Errorf("unknown nodegroup %q; the nearest is %q",
			name, document.Nearest(name, slices.Sorted(maps.Keys(p.nodegroups))))
	case slices.Contains(p.expanding, name):
		return nil, fmt.Errorf("nodegroup %q includes itself; break the cycle", name)
	}
	p.expanding = append(p.expanding, name)
	defer func() { p.expanding = p.expanding[:len(p.expanding)-1] }()

	m, err := p.definition(wordsOf(definition))
	if err != nil {
		return nil, fmt.Errorf("in nodegroup %q: %w", name, err)
	}
	return m, nil
}

// definition reads the words of a nodegroup. As in Salt, those with no sign of a compound target are a regex or ids.
func (p *parser) definition(words []string) (matcher, error) {
	expr := strings.Join(words, " ")
	if slices.ContainsFunc(words, isOperator) || strings.ContainsAny(expr, "*@") {
		return p.compound(words)
	}
	if err := p.refuseRange(expr); err != nil {
		return nil, err
	}
	if len(words) == 1 && strings.ContainsAny(expr, `([{\?}])`) {
		return parseID(expr, compileRegex)
	}
	return parseList(expr)
}

// wordsOf splits a definition into operators and operands.
func wordsOf(definition []string) (words []string) {
	for _, item := range definition {
		fields := strings.Fields(item)
		if isOneOperand(fields, len(definition) > 1) {
			words = append(words, strings.TrimSpace(item))
		} else {
			words = append(words, fields...)
		}
	}
	return words
}

var (
	spacedPrefix = regexp.MustCompile(`^([GP].?|[ELR])@`) // Of an operand that can hold a space.
	anyPrefix    = regexp.MustCompile(`^[A-Z].?@`)
	nameWithAnd  = regexp.MustCompile(`^[GP]\S+( and \pL+)+$`)
)

// isOneOperand tells an item such as "G@site:New York" from one that holds several words of a compound target.
// An item that stands alone and has an operator is always the latter.
func isOneOperand(fields []string, amongOthers bool) bool {
	if len(fields) < 2 || !spacedPrefix.MatchString(fields[0]) {
		return false
	}
	if slices.ContainsFunc(fields[1:], anyPrefix.MatchString) {
		return false
	}
	if !amongOthers {
		return !slices.ContainsFunc(fields, isOperator)
	}
	for i := 1; i < len(fields); i++ {
		if !isOperator(fields[i-1]) && !isOperator(fields[i]) { // No compound target has these side by side.
			return true
		}
	}
	// Like "G@country:Trinidad and Tobago", which as a compound target could match only a minion named Tobago.
	return nameWithAnd.MatchString(strings.Join(fields, " ")) && !isOperator(fields[len(fields)-1])
}
