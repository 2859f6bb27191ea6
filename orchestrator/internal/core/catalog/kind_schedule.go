package catalog

import (
	"cmp"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/calendar"
)

// The ways to treat a due time while the schedule's last job has not ended.
const (
	OverlapSkip  = "skip"
	OverlapQueue = "queue"
)

// A Schedule runs a runbook at set times.
type Schedule struct {
	Header
	calendar.Timing
	Run
	// StartWithin is how late a job may start; an hour by default.
	StartWithin batch.Duration `json:"start_within,omitempty"`
	Overlap     string         `json:"overlap,omitempty" blank:"refuse"`

	Calendar *calendar.Calendar `json:"-"`
}

func (s *Schedule) settle(bus.DocumentContent) (err error) {
	s.StartWithin = cmp.Or(s.StartWithin, batch.Duration(time.Hour))
	s.Overlap = cmp.Or(s.Overlap, OverlapSkip)
	var faults document.FaultList
	s.Calendar, err = calendar.New(s.Timing)
	faults.Add(err)
	faults.Check(s.StartWithin >= batch.Duration(time.Second), "start_within: it is too short; write at least 1s")
	faults.Check(s.Overlap == OverlapSkip || s.Overlap == OverlapQueue,
		"overlap: %.40q is unknown; write skip or queue", s.Overlap)
	return faults.Err()
}

func (s *Schedule) checkIn(v *View) error {
	r, err := s.find(v)
	if r == nil {
		return err
	}
	return s.checkInputs(&r.Runbook)
}
