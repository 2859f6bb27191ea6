package target

import (
	"errors"
	"fmt"
	"strings"
)

const (
	maxOperands = 2000 // With nodegroups expanded.
	maxNesting  = 64
)

var prefixes = map[byte]string{
	'E': "pcre", 'L': "list", 'G': "grain", 'P': "grain_pcre", 'S': "ipcidr", 'N': "nodegroup", 'R': "range",
}

// parser reads compound targets:
//
//	or   = and {"or" and}
//	and  = not {["and"] not}    "and" may be left out only before "not"
//	not  = "not" not | "(" or ")" | operand
type parser struct {
	delimiter  string
	nodegroups map[string][]string
	words      []string // What is left of the expression being read.
	expanding  []string // The nodegroups that led to it.
	operands   int
	depth      int
	stored     bool // Plain ranges in patterns pass.
	uses       []grainUse
	ranges     rangeSize // Of those so far.
}

func (p *parser) compound(words []string) (matcher, error) {
	outer := p.words
	defer func() { p.words = outer }()
	p.words = words
	m, err := p.or()
	switch {
	case err != nil || len(p.words) == 0:
		return m, err
	case p.words[0] == ")":
		return nil, errors.New(`a ")" has no "(" before it; remove it or add one`)
	default:
		return nil, fmt.Errorf(`%q follows an operand directly; join operands with "and" or "or"`, p.words[0])
	}
}

func (p *parser) next(word string) bool { return len(p.words) > 0 && p.words[0] == word }

func (p *parser) accept(word string) bool {
	ok := p.next(word)
	if ok {
		p.words = p.words[1:]
	}
	return ok
}

func (p *parser) or() (matcher, error) {
	return chain(p.and, func() bool { return p.accept("or") }, Yes)
}

func (p *parser) and() (matcher, error) {
	return chain(p.not, func() bool { return p.accept("and") || p.next("not") }, No)
}

func chain(operand func() (matcher, error), more func() bool, decisive Verdict) (matcher, error) {
	j := junction{decisive: decisive}
	for ok := true; ok; ok = more() {
		m, err := operand()
		if err != nil {
			return nil, err
		}
		j.operands = append(j.operands, m)
	}
	if len(j.operands) == 1 {
		return j.operands[0], nil
	}
	return j, nil
}

func (p *parser) not() (matcher, error) {
	p.depth++
	defer func() { p.depth-- }()
	switch {
	case p.depth > maxNesting:
		return nil, fmt.Errorf("it is nested more than %d deep; flatten it", maxNesting)
	case len(p.words) == 0:
		return nil, errors.New("it ends where an operand should be; add one")
	case p.accept("not"):
		m, err := p.not()
		return negation{m}, err
	case p.accept("("):
		m, err := p.or()
		if err == nil && !p.accept(")") {
			err = errors.New(`a "(" is not closed; add a ")" with spaces around it, and "and" or "or" between operands`)
		}
		return m, err
	case isOperator(p.words[0]):
		return nil, fmt.Errorf("%q stands where an operand should be; add one or remove it", p.words[0])
	}
	word := p.words[0]
	p.words = p.words[1:]
	return p.word(word)
}

func isOperator(word string) bool {
	return word == "and" || word == "or" || word == "not" || word == "(" || word == ")"
}

// word reads a glob, or an operand with a prefix such as L@ or, naming a delimiter, G|@.
func (p *parser) word(word string) (matcher, error) {
	p.operands++
	if p.operands > maxOperands {
		return nil, fmt.Errorf("it has more than %d operands; put ids in one L@ list", maxOperands)
	}
	prefix, expr, prefixed := strings.Cut(word, "@")
	if strings.HasPrefix(word, "(") || strings.Count(word, ")")-strings.Count(word, `\)`) > strings.Count(word, "(") {
		return nil, fmt.Errorf("%q holds a parenthesis; "+
			"put spaces around those that group, and E@ before a regex", word)
	}
	if !prefixed {
		if err := p.refuseRange(word); err != nil { // Before its comma is taken for a list's.
			return nil, err
		}
		if strings.ContainsAny(word, "()|&,") || strings.HasPrefix(word, "!") {
			return nil, fmt.Errorf(`%q can match no id; `+
				`the operators are "and", "or" and "not", a list needs L@ and a regex E@`, word)
		}
		return p.operand("glob", word, "")
	}
	typ := ""
	delimiter := p.delimiter
	if len(prefix) == 1 {
		typ = prefixes[prefix[0]]
	} else if len(prefix) == 2 && (prefix[0] == 'G' || prefix[0] == 'P') {
		typ = prefixes[prefix[0]]
		delimiter = prefix[1:]
	}
	switch {
	case typ == "" && len(prefix) <= 2 && strings.IndexAny(prefix, "IJ") == 0:
		return nil, fmt.Errorf("%s@ matches Salt's pillar, which Brine does not have; "+
			"match a grain with G@ or P@", prefix)
	case typ == "":
		return nil, fmt.Errorf("unknown prefix %s@; use one of E@ L@ R@ G@ P@ S@ N@", prefix)
	case expr == "":
		return nil, fmt.Errorf("nothing follows %s; write its expression with no space between", word)
	}
	return p.operand(typ, expr, delimiter)
}

// junction is `or` when one Yes decides it, and `and` when one No does.
type junction struct {
	operands []matcher
	decisive Verdict
}

func (j junction) match(id string, grains map[string]any) (Verdict, error) {
	result := j.decisive.negated()
	for _, m := range j.operands {
		v, err := m.match(id, grains)
		if err != nil || v == j.decisive {
			return v, err
		}
		if v == Unknown {
			result = Unknown
		}
	}
	return result, nil
}

type negation struct{ operand matcher }

func (n negation) match(id string, grains map[string]any) (Verdict, error) {
	v, err := n.operand.match(id, grains)
	return v.negated(), err
}

func (v Verdict) negated() Verdict { return Yes - v }
