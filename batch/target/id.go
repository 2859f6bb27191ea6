package target

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
)

const maxIDLength = 253 // That of a host name.

// CheckID reports why a minion id or a user name is not valid. A valid one is
// safe in a subject, a file name and a terminal.
func CheckID(id string) error {
	valid := id != "" && len(id) <= maxIDLength
	for i := 0; valid && i < len(id); i++ {
		c := id[i]
		valid = 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' ||
			i > 0 && (c == '.' || c == '-' || c == '_')
	}
	if !valid {
		return fmt.Errorf("%.80q is not a valid id; "+
			"use up to %d letters, digits, '.', '-' and '_', starting with a letter or digit", id, maxIDLength)
	}
	return nil
}

type idPattern struct{ matches pattern }

func parseID(expr string, compile compiler) (matcher, error) {
	matches, err := compile(expr, false)
	return idPattern{matches}, err
}

func (p idPattern) match(id string, _ map[string]any) (Verdict, error) {
	return verdict(p.matches(id))
}

// An idSet has ids in the order in which they were first added.
type idSet struct {
	ids []string
	has map[string]bool
}

func (s *idSet) add(id string) {
	if s.has == nil {
		s.has = map[string]bool{}
	}
	if !s.has[id] {
		s.ids = append(s.ids, id)
		s.has[id] = true
	}
}

// A list is ids that were written out, or that a range stands for.
type list struct{ members func() idSet }

func parseList(expr string) (matcher, error) {
	var set idSet
	for id := range strings.FieldsFuncSeq(expr, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		err := CheckID(id)
		switch {
		case err != nil && numberClass.MatchString(expr):
			return nil, fmt.Errorf("a list takes no patterns, and a range needs -R, tgt_type: range or R@: %w", err)
		case err != nil:
			return nil, fmt.Errorf("a list takes no patterns: %w", err)
		}
		set.add(id)
	}
	if len(set.ids) == 0 {
		return nil, errors.New("the list is empty; write ids with commas between them")
	}
	return list{func() idSet { return set }}, nil
}

func (l list) match(id string, _ map[string]any) (Verdict, error) {
	return verdict(l.members().has[id], nil)
}

// Names lists ids for a message, or the first few of many.
func Names(ids []string) string {
	const shown = 20
	if len(ids) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(ids[:shown], ", "), len(ids)-shown)
	}
	return strings.Join(ids, ", ")
}
