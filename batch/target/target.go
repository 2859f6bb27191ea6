// Package target decides which minions an expression names, with the meaning
// that Salt gives its target types. A range is written as for pdsh.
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

var types = []string{"glob", "pcre", "list", "grain", "grain_pcre", "ipcidr", "nodegroup", "compound", "range"}

// Options are the context in which an expression is read.
type Options struct {
	// Type is glob (the default), pcre, list, range, grain, grain_pcre, ipcidr, nodegroup or compound.
	Type string
	// Delimiter separates the keys and the pattern of a grain target; ":" by default.
	Delimiter string
	// Nodegroups maps a name to a compound target, a regex or ids, whole or in words. An operand may hold spaces.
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
type Target struct {
	root matcher
	uses *[]grainUse // A pointer keeps the type comparable.
	size rangeSize
}

var _ map[Target]bool // As in programs that were built against a release.

// Parse reads an expression. The error says what is wrong with it and how to write it.
func Parse(expr string, opts Options) (*Target, error) { return parse(expr, opts, false) }

// ParseStored is [Parse] for an expression that was accepted earlier, and must keep the meaning that it had.
// It takes a glob such as n[10-16] for a class of characters, where Parse refuses it as plainly a range.
func ParseStored(expr string, opts Options) (*Target, error) { return parse(expr, opts, true) }

func parse(expr string, opts Options, stored bool) (*Target, error) {
	if strings.TrimSpace(expr) == "" {
		return nil, errors.New("the target is empty; name some minions, or write '*' for all")
	}
	p := parser{delimiter: cmp.Or(opts.Delimiter, ":"), nodegroups: opts.Nodegroups, stored: stored}
	root, err := p.operand(cmp.Or(opts.Type, "glob"), expr, p.delimiter)
	if err != nil {
		return nil, fmt.Errorf("target %.80q: %w", expr, err)
	}
	return &Target{root, &p.uses, p.ranges}, nil
}

// Match judges one minion; nil grains are grains not known yet.
// It fails only when a backtracking regex exceeds its time limit.
func (t *Target) Match(id string, grains map[string]any) (Verdict, error) {
	return t.root.match(id, grains)
}

// Listed returns the ids of a target that is just a list or a range, in its order, and otherwise nil.
func (t *Target) Listed() []string {
	if l, ok := t.root.(list); ok {
		return slices.Clone(l.members().ids)
	}
	return nil
}

func (p *parser) operand(typ, expr, delimiter string) (matcher, error) {
	switch typ {
	case "glob":
		if err := p.refuseRange(expr); err != nil {
			return nil, err
		}
		return parseID(expr, compileGlob)
	case "pcre":
		return parseID(expr, compileRegex)
	case "list":
		return parseList(expr)
	case "range":
		return p.parseRange(expr)
	case "grain":
		if class := p.plainRange(expr); class != "" {
			return nil, fmt.Errorf("%.40s is a range, and a glob reads it as one character; "+
				"write a class for each digit, like 1[0-6], or a regex with -P or P@", class)
		}
		return p.parseGrain(expr, delimiter, compileGlob)
	case "grain_pcre":
		return p.parseGrain(expr, delimiter, compileRegex)
	case "ipcidr":
		return p.parseNetwork(expr)
	case "nodegroup":
		return p.nodegroup(expr)
	case "compound":
		return p.compound(strings.Fields(expr))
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
