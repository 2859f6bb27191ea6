package calendar

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/brine/brine/batch"
)

func mustNew(t *testing.T, timing Timing) *Calendar {
	t.Helper()
	c, err := New(timing)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestChangesOfTheClocks(t *testing.T) {
	for _, c := range []struct{ name, zone, cron, after, want string }{
		{"Berlin skips 02:00 to 03:00", "Europe/Berlin", "30 2 * * *", "2027-03-27T00:00:00+01:00",
			"03-27 02:30 +01:00, 03-28 03:00 +02:00, 03-29 02:30 +02:00"},
		{"Berlin repeats 02:00 to 03:00", "Europe/Berlin", "30 2 * * *", "2027-10-30T00:00:00+02:00",
			"10-30 02:30 +02:00, 10-31 02:30 +02:00, 11-01 02:30 +01:00"},
		{"Berlin skips several times", "Europe/Berlin", "*/20 * * * *", "2027-03-28T01:30:00+01:00",
			"03-28 01:40 +01:00, 03-28 03:00 +02:00, 03-28 03:20 +02:00"},
		{"Berlin repeats several times", "Europe/Berlin", "*/20 * * * *", "2027-10-31T02:10:00+02:00",
			"10-31 02:20 +02:00, 10-31 02:40 +02:00, 10-31 03:00 +01:00"},
		{"Berlin from within the repeat", "Europe/Berlin", "30 2 * * *", "2027-10-31T02:10:00+01:00",
			"11-01 02:30 +01:00"},
		{"New York skips 02:00 to 03:00", "America/New_York", "0 2 * * *", "2027-03-13T00:00:00-05:00",
			"03-13 02:00 -05:00, 03-14 03:00 -04:00, 03-15 02:00 -04:00"},
		{"New York repeats 01:00 to 02:00", "America/New_York", "0 1,2 * * *", "2027-11-07T00:00:00-04:00",
			"11-07 01:00 -04:00, 11-07 02:00 -05:00, 11-08 01:00 -05:00"},
		{"Lord Howe skips 02:00 to 02:30", "Australia/Lord_Howe", "15 2 * * *", "2027-10-02T00:00:00+10:30",
			"10-02 02:15 +10:30, 10-03 02:30 +11:00, 10-04 02:15 +11:00"},
		{"Lord Howe repeats 01:30 to 02:00", "Australia/Lord_Howe", "45 1 * * *", "2027-04-03T00:00:00+11:00",
			"04-03 01:45 +11:00, 04-04 01:45 +11:00, 04-05 01:45 +10:30"},
		{"Santiago skips midnight", "America/Santiago", "0 0 * * 0", "2024-09-01T12:00:00-04:00",
			"09-08 01:00 -03:00, 09-15 00:00 -03:00"},
		{"Santiago repeats the day's last hour", "America/Santiago", "30 23 * * *", "2024-04-06T12:00:00-03:00",
			"04-06 23:30 -03:00, 04-07 23:30 -04:00"},
		{"Samoa skips a day", "Pacific/Apia", "0 12 * * *", "2011-12-29T00:00:00-10:00",
			"12-29 12:00 -10:00, 12-31 00:00 +14:00, 12-31 12:00 +14:00"},
		{"the end of a distant leap year", "Europe/Berlin", "0 12 * * *", "2040-12-30T13:00:00+01:00",
			"12-31 12:00 +01:00, 01-01 12:00 +01:00, 01-02 12:00 +01:00"},
	} {
		after, err := time.Parse(time.RFC3339, c.after)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		calendar := mustNew(t, Timing{Cron: c.cron, Timezone: c.zone})
		for _, due := range calendar.NextTimes(after, strings.Count(c.want, ",")+1) {
			got = append(got, due.Format("01-02 15:04 -07:00"))
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%s:\ngot  %s\nwant %s", c.name, strings.Join(got, ", "), c.want)
		}
	}
}

func TestFieldsMeanWhatTheyDoToCron(t *testing.T) {
	friday := time.Date(2027, 1, 1, 0, 0, 30, 0, time.UTC)
	for cron, want := range map[string]string{
		"0 2 * * 7":         "Sun 3 02:00, Sun 10 02:00, Sun 17 02:00",
		"0 2 * * 5-7":       "Fri 1 02:00, Sat 2 02:00, Sun 3 02:00",
		"0 2 * * 1-7":       "Fri 1 02:00, Sat 2 02:00, Sun 3 02:00",
		"0 2 * * 0-7":       "Fri 1 02:00, Sat 2 02:00, Sun 3 02:00",
		"0 2 * * MON-FRI":   "Fri 1 02:00, Mon 4 02:00, Tue 5 02:00",
		"0 2 * * sat-sun,3": "Sat 2 02:00, Sun 3 02:00, Wed 6 02:00",
		"0 2 5 * 1":         "Mon 4 02:00, Tue 5 02:00, Mon 11 02:00",
		"05 02 * * *":       "Fri 1 02:05, Sat 2 02:05, Sun 3 02:05",
		"0 2 * * 2#2":       "Tue 12 02:00, Tue 9 02:00, Tue 9 02:00",
		"0 2 L * *":         "Sun 31 02:00, Sun 28 02:00, Wed 31 02:00",
		"@daily":            "Sat 2 00:00, Sun 3 00:00, Mon 4 00:00",
	} {
		var got []string
		for _, due := range mustNew(t, Timing{Cron: cron}).NextTimes(friday, 3) {
			got = append(got, due.Format("Mon 2 15:04"))
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%s is due at %s, want %s", cron, strings.Join(got, ", "), want)
		}
	}
}

func TestIntervalIsDueAtItsMultiples(t *testing.T) {
	c := mustNew(t, Timing{Every: batch.Duration(10 * time.Minute)})
	got := c.NextTimes(time.Date(2027, 1, 1, 8, 7, 1, 5, time.UTC), 2)
	if fmt.Sprint(got) != "[2027-01-01 08:10:00 +0000 UTC 2027-01-01 08:20:00 +0000 UTC]" {
		t.Errorf("it is due at %v", got)
	}
}

func TestFaultyTimingsAreRefused(t *testing.T) {
	for timing, want := range map[Timing]string{
		{}:                                   "give either",
		{Cron: "* * * * *", Every: 1e9}:      "give either",
		{Every: 15e8}:                        "whole seconds",
		{Every: 1e9, Timezone: "UTC"}:        "an interval has none",
		{Cron: "0 0 2 * * *"}:                "five fields",
		{Cron: "0 24 * * *"}:                 "cannot be read",
		{Cron: "0 22-2 * * *"}:               "has 22-2",
		{Cron: "0 2 * * 1-7/2"}:              "has 1-7/2",
		{Cron: "0 2 * * 5-0"}:                "has 5-0",
		{Cron: "0 2 1,20-10 * *"}:            "has 20-10",
		{Cron: "0 2 * * 5-1"}:                "has 5-1",
		{Cron: "0 2 * * 1,5-1"}:              "has 5-1",
		{Cron: "*/0 * * * *"}:                "cannot be read",
		{Cron: "0 0 30 2 *"}:                 "never due",
		{Cron: "@reboot"}:                    "five fields",
		{Cron: "@daily", Timezone: "Local"}:  "is unknown",
		{Cron: "@daily", Timezone: "Berlin"}: "is unknown",
	} {
		if _, err := New(timing); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gave %v, want %q", timing, err, want)
		}
	}
}

func FuzzCalendarMovesForward(f *testing.F) {
	f.Add("*/7 1-3 L,15W * 5L", uint32(1806195600))
	f.Add("0 2 29 2 *", uint32(4000000000))
	f.Fuzz(func(t *testing.T, cron string, seconds uint32) {
		c, err := New(Timing{Cron: cron, Timezone: "Europe/Berlin"})
		if err != nil {
			return
		}
		after := time.Unix(int64(seconds), 0)
		for _, due := range c.NextTimes(after, 5) {
			if !due.After(after) {
				t.Fatalf("%q is due at %s, after %s", cron, due, after)
			}
			after = due
		}
	})
}
