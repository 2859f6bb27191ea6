// Package calendar says when a schedule is due. It reads no clock.
package calendar

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // For a machine that has no zones of its own.

	"github.com/hashicorp/cronexpr"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
)

// A Timing is either a cron expression in a zone, or an interval.
type Timing struct {
	Cron string `json:"cron,omitempty"`
	// Timezone is a name of the IANA's; UTC by default.
	Timezone string `json:"timezone,omitempty" blank:"refuse"`
	// Every is due at each multiple of itself since the Unix epoch, so no restart or edit shifts it.
	Every batch.Duration `json:"every,omitempty"`
}

func (t Timing) String() string {
	if t.Cron == "" {
		return "every " + t.Every.String()
	}
	return t.Cron + " " + cmp.Or(t.Timezone, "UTC")
}

// A Calendar is a timing that has been read. It is safe for concurrent use.
type Calendar struct {
	every time.Duration
	cron  *cronexpr.Expression
	zone  *time.Location
}

// New reads a timing, or names every fault, each starting with its field.
func New(t Timing) (c *Calendar, err error) {
	c = &Calendar{every: time.Duration(t.Every)}
	var faults document.FaultList
	c.zone, err = loadZone(t.Timezone)
	faults.Add(err)
	switch {
	case (t.Cron == "") == (t.Every == 0):
		faults.Addf("every: give either cron, like '0 2 * * *', or every, like 10m")
	case t.Cron == "":
		faults.Check(c.every >= time.Second && c.every%time.Second == 0, "every: write whole seconds, from 1s")
		faults.Check(t.Timezone == "", "timezone: an interval has none; remove it, or write cron")
	default:
		c.cron, err = parseCron(t.Cron)
		faults.Add(err)
	}
	return c, faults.Err()
}

// zones has each zone that has been loaded, by name. Thousands of schedules share a few.
var zones sync.Map

func loadZone(name string) (*time.Location, error) {
	if zone, loaded := zones.Load(name); loaded {
		return zone.(*time.Location), nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || name == "Local" || name == "localtime" { // Each master may have another local zone.
		return nil, fmt.Errorf("timezone: %.60q is unknown; write a name like Europe/Berlin", name)
	}
	zones.Store(name, zone)
	return zone, nil
}

const (
	fieldCount = 5
	maxCron    = 500
)

var shorthands = []string{"@hourly", "@daily", "@weekly", "@monthly", "@yearly", "@annually"}

func parseCron(text string) (*cronexpr.Expression, error) {
	refuse := func(fault string) error {
		return fmt.Errorf("cron: %.80q %s; write minute, hour, day, month and weekday, like '0 2 * * 1-5'", text, fault)
	}
	fields := strings.Fields(text)
	if len(fields) == fieldCount && len(text) <= maxCron {
		fields[fieldCount-1] = rangeToSunday.ReplaceAllString(fields[fieldCount-1], "${1}-6,0${3}")
	} else if !slices.Contains(shorthands, text) {
		return nil, refuse("does not have five fields")
	}
	expression, err := cronexpr.Parse(strings.Join(fields, " "))
	if err != nil {
		return nil, refuse(fmt.Sprintf("cannot be read (%.100q)", err))
	}
	if item := misreadRange(fields); item != "" {
		return nil, refuse(fmt.Sprintf("has %s, which is a range that cannot be used, so list its parts", item))
	}
	if !isEverDue(expression) {
		return nil, refuse("is never due")
	}
	return expression, nil
}

func isEverDue(e *cronexpr.Expression) bool { return !e.Next(time.Unix(0, 0).UTC()).IsZero() }

// The library leaves Sunday out of a range that ends on it.
var (
	rangeToSunday     = regexp.MustCompile(`(?i)\b([1-6]|mon|tue|wed|thu|fri|sat)-(7|sun)(,|$)`)
	stillEndsOnSunday = regexp.MustCompile(`(?i)^0?[1-7a-z]+-0?(0|7|sun)`)
)

// misreadRange returns an item that the library would take in silence for less than it says, if there is one.
func misreadRange(fields []string) string {
	for i, field := range fields {
		for item := range strings.SplitSeq(field, ",") {
			if !strings.Contains(item, "-") {
				continue
			}
			alone := slices.Repeat([]string{"*"}, fieldCount)
			alone[i] = item
			expression, err := cronexpr.Parse(strings.Join(alone, " "))
			runsBackwards := err != nil || !isEverDue(expression)
			if runsBackwards || i == fieldCount-1 && stillEndsOnSunday.MatchString(item) {
				return item
			}
		}
	}
	return ""
}

// Next returns the first time after another at which the calendar is due, in its zone. It is zero if there is none.
//
// A time on the wall clock is due when the clock first shows that time or a later one. So one that the
// clocks skip is due at the end of the gap, and one that they repeat is due only the first time.
func (c *Calendar) Next(after time.Time) time.Time {
	if c.cron == nil {
		seconds := int64(c.every / time.Second)
		return time.Unix((after.Unix()/seconds+1)*seconds, 0).UTC()
	}
	expression := *c.cron // Its Next writes to it.
	for wall := c.wallAt(after); ; {
		wall = expression.Next(wall)
		if wall.IsZero() {
			return wall
		}
		if due := c.firstShowing(wall); due.After(after) {
			return due.In(c.zone)
		}
	}
}

// NextTimes returns the first few times after another at which the calendar is due.
func (c *Calendar) NextTimes(after time.Time, count int) (times []time.Time) {
	for due := c.Next(after); !due.IsZero() && len(times) < count; due = c.Next(due) {
		times = append(times, due)
	}
	return times
}

// wallAt returns what the zone's clocks show at an instant, as a time in UTC.
func (c *Calendar) wallAt(instant time.Time) time.Time {
	_, offset := instant.In(c.zone).Zone()
	return instant.UTC().Add(time.Duration(offset) * time.Second)
}

// firstShowing returns the first instant at which the zone's clocks show a time, or a later one.
func (c *Calendar) firstShowing(wall time.Time) time.Time {
	const beyondAnyOffset = 24 * time.Hour
	for start := wall.Add(-beyondAnyOffset).In(c.zone); ; {
		ahead := max(wall.Sub(c.wallAt(start)), 0)
		instant := start.Add(ahead)
		_, end := start.ZoneBounds()
		// Past the zone's last listed change, the end of a leap year is not after its last day.
		if !end.After(start) || instant.Before(end) {
			return instant
		}
		start = end
	}
}
