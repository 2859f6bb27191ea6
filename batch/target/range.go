package target

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode"
)

// What all the ranges of one target may stand for.
const (
	maxRangeIDs   = 100_000
	maxRangeBytes = 8 << 20
)

var errRangeTooLarge = fmt.Errorf("its ranges stand for more than %d ids or %d MiB; use a glob",
	maxRangeIDs, maxRangeBytes>>20)

// A rangeSize is the most that some ranges stand for.
type rangeSize struct{ ids, bytes int }

func (s *rangeSize) add(more rangeSize) error {
	s.ids += more.ids
	s.bytes += more.bytes
	if s.ids > maxRangeIDs || s.bytes > maxRangeBytes {
		return errRangeTooLarge
	}
	return nil
}

// CheckTogether refuses targets whose ranges together stand for more than those of one target may.
func CheckTogether(targets []*Target) error {
	var total rangeSize
	for _, t := range targets {
		if err := total.add(t.size); err != nil {
			return err
		}
	}
	return nil
}

// A span is the numbers from low to high, padded with zeros to a width.
type span struct {
	low, high uint64
	width     int
}

func (s span) format(n uint64) string { return fmt.Sprintf("%0*d", s.width, n) }

// A segment is some text, and then the spans of one pair of brackets if any follow it.
type segment struct {
	text  string
	spans []span
}

// hosts is one item of a range, such as rack[1-2]-n[01-20].
type hosts []segment

// parseRange reads hosts as pdsh writes them. It expands them only when they are needed, so checking a range is cheap.
func (p *parser) parseRange(expr string) (matcher, error) {
	var all []hosts
	for _, item := range splitRange(expr) {
		h, err := parseHosts(item)
		if err != nil {
			return nil, err
		}
		count, longest := h.measure()
		if err := CheckID(longest); err != nil {
			return nil, fmt.Errorf("a range takes no patterns: %w", err)
		}
		if err := p.ranges.add(rangeSize{count, count * len(longest)}); err != nil {
			return nil, err
		}
		all = append(all, h)
	}
	if len(all) == 0 {
		return nil, errors.New("the range is empty; write it like web[01-20,25],db[1-3]")
	}
	return list{sync.OnceValue(func() idSet {
		var set idSet
		for _, h := range all {
			h.expand("", &set)
		}
		return set
	})}, nil
}

// splitRange cuts at the commas and spaces that are outside brackets.
func splitRange(expr string) (items []string) {
	start := 0
	inBrackets := false
	for i, r := range expr + "]," { // What is added ends the last item, even inside brackets.
		switch {
		case r == '[' || r == ']':
			inBrackets = r == '['
		case !inBrackets && (r == ',' || unicode.IsSpace(r)):
			if start < min(i, len(expr)) {
				items = append(items, expr[start:min(i, len(expr))])
			}
			start = i + len(string(r))
		}
	}
	return items
}

func parseHosts(item string) (h hosts, err error) {
	for rest := item; rest != ""; {
		text, afterOpening, opened := strings.Cut(rest, "[")
		members, afterClosing, closed := strings.Cut(afterOpening, "]")
		if opened != closed || strings.Contains(text, "]") {
			return nil, fmt.Errorf("the brackets of %.80q do not pair up; write it like web[01-20,25]", item)
		}
		next := segment{text: text}
		if opened {
			next.spans, err = parseSpans(members)
		}
		if err != nil {
			return nil, err
		}
		h = append(h, next)
		rest = afterClosing
	}
	return h, nil
}

func parseSpans(members string) (spans []span, err error) {
	for member := range strings.SplitSeq(members, ",") {
		first, last, isSpan := strings.Cut(member, "-")
		if !isSpan {
			last = first
		}
		low, lowErr := strconv.ParseUint(first, 10, 63)
		high, highErr := strconv.ParseUint(last, 10, 63)
		switch {
		case lowErr != nil || highErr != nil || len(first) > maxIDLength:
			return nil, fmt.Errorf("%.40q in brackets is not a number or two; write them like [01-20,25]", member)
		case low > high:
			return nil, fmt.Errorf("%.40s counts down; write the lower number first", member)
		case high-low >= maxRangeIDs:
			return nil, errRangeTooLarge
		}
		spans = append(spans, span{low, high, len(first)})
	}
	return spans, nil
}

// measure returns how many ids there are, or some number past the limit, and one of the longest.
func (h hosts) measure() (count int, longest string) {
	var id strings.Builder
	count = 1
	for _, seg := range h {
		numbers := 0
		widest := ""
		for _, s := range seg.spans {
			numbers += int(s.high-s.low) + 1 //nolint:gosec // parseSpans has bounded it.
			if last := s.format(s.high); len(last) > len(widest) {
				widest = last
			}
		}
		count = min(count*max(numbers, 1), maxRangeIDs+1)
		id.WriteString(seg.text + widest)
	}
	return count, id.String()
}

func (h hosts) expand(prefix string, into *idSet) {
	if len(h) == 0 {
		into.add(prefix)
		return
	}
	prefix += h[0].text
	if h[0].spans == nil {
		h[1:].expand(prefix, into)
	}
	for _, s := range h[0].spans {
		for n := s.low; n <= s.high; n++ {
			h[1:].expand(prefix+s.format(n), into)
		}
	}
}

var (
	// numberClass finds brackets that hold only numbers and spans of them, also as Ansible and shells write a span.
	numberClass = regexp.MustCompile(`\[[!^]?\d+((-|:|\.\.)\d+)?(,\d+((-|:|\.\.)\d+)?)*\]`)
	// notDigits finds in those what makes no sense as a class of digits, as [1-3], [135], [13-5] and [1,3] do.
	notDigits = regexp.MustCompile(`-\d\d|,\d\d|\d\d,|:|\.\.`)
)

// plainRange returns the first class of a pattern that was plainly meant as a range of numbers, if it has one.
func (p *parser) plainRange(pattern string) string {
	if p.stored || !strings.Contains(pattern, "[") {
		return ""
	}
	for _, class := range numberClass.FindAllString(pattern, -1) {
		if notDigits.MatchString(class) {
			return class
		}
	}
	return ""
}

// refuseRange refuses a pattern of ids that has a plain range.
func (p *parser) refuseRange(pattern string) error {
	if class := p.plainRange(pattern); class != "" {
		return fmt.Errorf("%.40s is a range, and a pattern reads it as one character; "+
			"in a job's target use -R, tgt_type: range or R@, and elsewhere a class for each digit, like 1[0-6]", class)
	}
	return nil
}
