package batch

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// A Duration is written in seconds (5, 0.5) or with a unit (90s, 10m, 7d).
type Duration time.Duration

const longestDuration = 10 * 365 * 24 * time.Hour

// UnmarshalText reads either form. It refuses a negative duration.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	number := string(text)
	unit := float64(time.Second)
	if days, inDays := strings.CutSuffix(number, "d"); inDays {
		number = days
		unit = float64(24 * time.Hour)
	}
	n, numberErr := strconv.ParseFloat(number, 64)
	if numberErr == nil && math.Abs(n*unit) <= float64(longestDuration) {
		parsed = time.Duration(math.Round(n * unit))
		err = nil
	}
	if err != nil || parsed < 0 || parsed > longestDuration {
		return fmt.Errorf("%.40q is not a duration from 0 to ten years; "+
			"write seconds (5, 0.5) or add a unit (90s, 10m, 2h)", text)
	}
	*d = Duration(parsed)
	return nil
}

// UnmarshalJSON reads a number or a string.
func (d *Duration) UnmarshalJSON(data []byte) error { return unmarshalScalar(data, d.UnmarshalText) }

// MarshalJSON writes seconds.
func (d Duration) MarshalJSON() ([]byte, error) {
	return strconv.AppendFloat(nil, time.Duration(d).Seconds(), 'f', -1, 64), nil
}

func (d Duration) String() string { return time.Duration(d).String() }

// A Size is a number of minions ("10"), a share of them ("25%"), or all of them ("" or "all").
type Size string

// UnmarshalText refuses what is not a size.
func (s *Size) UnmarshalText(text []byte) error {
	_, _, err := Size(text).parse()
	if err == nil {
		*s = Size(text)
	}
	return err
}

// UnmarshalJSON reads a number or a string.
func (s *Size) UnmarshalJSON(data []byte) error { return unmarshalScalar(data, s.UnmarshalText) }

func (s Size) all() bool { return s == "" || s == "all" }

// parse returns a count or millionths. Shares stay integers, because in
// floating point 29% of 100 is 28.
func (s Size) parse() (count, millionths int, err error) {
	if s == "all" {
		return 0, 1e6, nil
	}
	if percent, ok := strings.CutSuffix(string(s), "%"); ok {
		if f, err := strconv.ParseFloat(percent, 64); err == nil && f >= 1e-4 && f <= 100 {
			return 0, int(math.Round(f * 1e4)), nil
		}
	} else if n, err := strconv.Atoi(string(s)); err == nil && n > 0 {
		return n, 0, nil
	}
	return 0, 0, fmt.Errorf("%.40q is not a window; "+
		"write a number from 1, or a percent up to 100, like 10 or 25%%", string(s))
}

// of returns the size among n minions. A share rounds down, to at least 1.
func (s Size) of(n int) int {
	count, millionths, _ := s.parse()
	return max(count, int(int64(n)*int64(millionths)/1e6), 1)
}

// Among returns how many of n minions the size stands for. A share rounds down, to at least 1.
func (s Size) Among(n int) int { return s.slots(n, n) }

// slots returns the size as a window over so many targets, of which some are up.
func (s Size) slots(up, targets int) int {
	if s.all() {
		return max(targets, 1)
	}
	return s.of(up)
}

// A Limit is a number of minions from 0 ("2"), a share of them ("5%"), or none at all ("").
type Limit string

// UnmarshalText refuses what is not a limit.
func (l *Limit) UnmarshalText(text []byte) error {
	if len(text) == 0 || !Limit(text).valid() {
		return Limit(text).fault()
	}
	*l = Limit(text)
	return nil
}

// UnmarshalJSON reads a number or a string.
func (l *Limit) UnmarshalJSON(data []byte) error { return unmarshalScalar(data, l.UnmarshalText) }

func (l Limit) zero() bool { return l == "0" || l == "0%" }

func (l Limit) valid() bool {
	_, _, err := Size(l).parse()
	return l == "" || l.zero() || err == nil && l != "all"
}

func (l Limit) fault() error {
	return fmt.Errorf("%.40q is not a limit; write a number from 0, or a percent up to 100, like 2 or 5%%", string(l))
}

// exceeded reports whether n of so many targets are too many.
func (l Limit) exceeded(n, targets int) bool {
	if l == "" || n == 0 || l.zero() {
		return l != "" && n > 0
	}
	count, millionths, _ := Size(l).parse()
	return n > count && int64(n)*1e6 > int64(targets)*int64(millionths)
}

// A Count is a number of minions. Zero means that it is not set, so it cannot
// be written: a script whose arithmetic gives 0 must not run everywhere.
type Count int

// UnmarshalText refuses what is not a whole number from 1.
func (c *Count) UnmarshalText(text []byte) error {
	n, err := strconv.Atoi(string(text))
	if err != nil || n < 1 {
		return fmt.Errorf("%.40q is not a count; write a whole number from 1", text)
	}
	*c = Count(n)
	return nil
}

// UnmarshalJSON reads a number or a string.
func (c *Count) UnmarshalJSON(data []byte) error { return unmarshalScalar(data, c.UnmarshalText) }

func unmarshalScalar(data []byte, fromText func([]byte) error) error {
	if string(data) == "null" {
		return nil
	}
	return fromText(bytes.Trim(data, `"`))
}

// A Target is one expression, or for a list or compound target its words.
type Target []string

func (t Target) String() string { return strings.Join(t, " ") }

// MarshalJSON writes a single expression as a string.
func (t Target) MarshalJSON() ([]byte, error) {
	if len(t) == 1 {
		return json.Marshal(t[0])
	}
	return json.Marshal([]string(t))
}

// UnmarshalJSON reads a string or a list of them.
func (t *Target) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte(`"`)) {
		*t = Target{""}
		return json.Unmarshal(data, &(*t)[0])
	}
	return json.Unmarshal(data, (*[]string)(t))
}
