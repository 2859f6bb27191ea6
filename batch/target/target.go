// Package target decides which minions an expression names, with the meaning
// that Salt gives its seven target types.
//
// It differs from Salt where Salt is unsafe: an empty or partly malformed
// target is refused whole, a nodegroup is one operand, and a minion whose
// grains are not known matches neither a test of them nor its negation.
package target

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/brine/brine/batch/document"
)

var types = []string{"glob", "pcre", "list", "grain", "grain_pcre", "ipcidr", "nodegroup", "compound"}

// Options are the context in which an expression is read.
type Options struct {
	// Type is glob (the default), pcre, list, grain, grain_pcre, ipcidr, nodegroup or compound.
	Type string
	// Delimiter separates the keys and the pattern of a grain target; ":" by default.
	Delimiter string
	// Nodegroups maps a name to a compound target, a regex or ids, whole or in words.
	Nodegroups map[string][]string
}

// A Verdict says whether a minion matches.
type Verdict int

// The verdicts.
const (
	No      Verdict = iota
	Unknown         // It depends on grains that the minion has not reported.
	Yes
)

// A Target is a parsed expression. It is safe for concurrent use.
type Target struct{ root matcher }

// Parse reads an expression. The error says what is wrong with it and how to write it.
func Parse(expr string, opts Options) (*Target, error) {
	if strings.TrimSpace(expr) == "" {
		return nil, errors.New("the target is empty; name some minions, or write '*' for all")
	}
	p := parser{delimiter: cmp.Or(opts.Delimiter, ":"), nodegroups: opts.Nodegroups}
	root, err := p.operand(cmp.Or(opts.Type, "glob"), expr, p.delimiter)
	if err != nil {
		return nil, fmt.Errorf("target %.80q: %w", expr, err)
	}
	return &Target{root}, nil
}

// Match judges one minion; nil grains are grains not known yet.
// It fails only when a backtracking regex exceeds its time limit.
func (t *Target) Match(id string, grains map[string]any) (Verdict, error) {
	return t.root.match(id, grains)
}

// Listed returns the ids of a target that is just a list, in its order, and otherwise nil.
func (t *Target) Listed() []string {
	if l, ok := t.root.(list); ok {
		return slices.Clone(l.ids)
	}
	return nil
}

func (p *parser) operand(typ, expr, delimiter string) (matcher, error) {
	switch typ {
	case "glob":
		return parseID(expr, compileGlob)
	case "pcre":
		return parseID(expr, compileRegex)
	case "list":
		return parseList(expr)
	case "grain":
		return parseGrain(expr, delimiter, compileGlob)
	case "grain_pcre":
		return parseGrain(expr, delimiter, compileRegex)
	case "ipcidr":
		return parseNetwork(expr)
	case "nodegroup":
		return p.nodegroup(expr)
	case "compound":
		return p.compound(expr)
	default:
		return nil, fmt.Errorf("unknown target type %q; the nearest is %q", typ, document.Nearest(typ, types))
	}
}

type matcher interface {
	match(id string, grains map[string]any) (Verdict, error)
}

func verdict(ok bool, err error) (Verdict, error) {
	if ok {
		return Yes, err
	}
	return No, err
}

// Check finds a malformed target where the nodegroups are not known. It passes any that names one.
func Check(text string, opts Options) error {
	if opts.Type == "nodegroup" || strings.Contains(text, "N@") {
		return nil
	}
	_, err := Parse(text, opts)
	return err
}
