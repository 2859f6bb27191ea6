package target

import (
	"fmt"
	"strconv"
	"strings"
)

const maxGrainParts = 32

// grain matches `key:key:pattern`. The pattern may itself contain the
// delimiter, so the keys end wherever the minion's grains stop being nested.
type grain struct {
	parts []string
	// patterns[i] is parts[i:] read as a pattern, or nil if it is not a valid one.
	patterns []pattern
}

func (p *parser) parseGrain(expr, delimiter string, compile compiler) (matcher, error) {
	parts := strings.Split(expr, delimiter)
	switch {
	case len(parts) < 2 || parts[0] == "":
		return nil, fmt.Errorf("%q is not a grain and a pattern; write it like os%sDebian", expr, delimiter)
	case len(parts) > maxGrainParts:
		return nil, fmt.Errorf("a grain target has more than %d parts; choose another delimiter", maxGrainParts)
	}
	g := grain{parts, make([]pattern, len(parts))}
	var refusal error
	valid := false
	for i := len(parts) - 1; i > 0; i-- {
		g.patterns[i], refusal = compile(strings.Join(parts[i:], delimiter), true)
		valid = valid || refusal == nil
	}
	if !valid {
		return nil, refusal
	}
	p.use(parts[:len(parts)-1], delimiter)
	return g, nil
}

func (g grain) match(_ string, grains map[string]any) (Verdict, error) {
	if grains == nil {
		return Unknown, nil
	}
	return verdict(g.matchFrom(0, grains))
}

// matchFrom matches parts[i:] against value.
func (g grain) matchFrom(i int, value any) (bool, error) {
	part := g.parts[i]
	last := i == len(g.parts)-1
	switch value := value.(type) {
	case map[string]any:
		child, has := value[part]
		switch {
		case last: // A pattern asked of a map asks whether it has that key.
			return has || part == "*" && len(value) > 0, nil
		case part == "*":
			for _, child := range value {
				if ok, err := g.matchFrom(i+1, child); ok || err != nil {
					return ok, err
				}
			}
		case has:
			return g.matchFrom(i+1, child)
		}
		return false, nil
	case []any:
		if n, err := strconv.Atoi(part); err == nil && !last && -len(value) <= n && n < len(value) {
			if ok, err := g.matchFrom(i+1, value[(n+len(value))%len(value)]); ok || err != nil {
				return ok, err
			}
		}
		for _, member := range value {
			if ok, err := g.matchFrom(i, member); ok || err != nil {
				return ok, err
			}
		}
		return false, nil
	case nil:
		return g.matchText(i, "None")
	default:
		return g.matchText(i, fmt.Sprint(value))
	}
}

func (g grain) matchText(i int, text string) (bool, error) {
	if g.patterns[i] == nil {
		return false, nil
	}
	return g.patterns[i](text)
}

// Grain looks up a nested grain such as app:tier or role:0.
func Grain(grains map[string]any, key, delimiter string) (value any, ok bool) {
	value = grains
	for part := range strings.SplitSeq(key, delimiter) {
		switch v := value.(type) {
		case map[string]any:
			value, ok = v[part]
			if !ok {
				return nil, false
			}
		case []any:
			n, err := strconv.Atoi(part)
			if err != nil || n < -len(v) || n >= len(v) {
				return nil, false
			}
			value = v[(n+len(v))%len(v)]
		default:
			return nil, false
		}
	}
	return value, true
}
