package saltapi

import (
	"strings"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// maxSearched bounds the globs of one argument, which are tried on every job.
const maxSearched = 20

type searchArguments struct {
	Metadata  map[string]any `json:"search_metadata"`
	Functions []string       `json:"search_function"`
	Targets   []string       `json:"search_target"`
}

// A search takes the jobs that pass each of its parts. As in Salt, one key or one glob is enough to pass a part.
type search struct {
	metadata           map[string]any
	functions, targets globs
}

func searchJobs(a searchArguments) (action, error) {
	functions, err := parseGlobs("search_function", a.Functions, maxSearched)
	if err != nil {
		return nil, err
	}
	targets, err := parseGlobs("search_target", a.Targets, maxSearched)
	if err != nil {
		return nil, err
	}
	s := search{a.Metadata, functions, targets}
	return func(x *exchange) (answer, error) {
		return later(func() (map[string]job, error) { return x.listJobs(s) }), nil
	}, nil
}

func (s search) takes(j job) bool {
	functions := strings.Split(j.Function, ",")
	return s.takesMetadata(j.Metadata) && s.functions.pass(functions...) && s.targets.pass(j.Target...)
}

func (s search) takesMetadata(metadata map[string]any) bool {
	for key, wanted := range s.metadata {
		if value, has := metadata[key]; has && comparableText(value) == comparableText(wanted) {
			return true
		}
	}
	return len(s.metadata) == 0
}

// comparableText is the same for 7 and 7.0, into which a Java client turns a number that it has read.
func comparableText(value any) string { return strings.TrimSuffix(string(wire.Encode(value)), ".0") }

// listJobs returns the newest jobs that a search takes, of all that the master keeps.
func (x *exchange) listJobs(s search) (map[string]job, error) {
	if err := x.list.take(x.ctx); err != nil {
		return nil, err
	}
	jobs := map[string]job{}
	request := bus.ListRequest{Limit: maxJobs}
	for {
		records, err := x.visit.FindJobs(x.ctx, request)
		if err != nil {
			return nil, err
		}
		for _, record := range records {
			if j := jobOf(&record); len(jobs) < maxJobs && s.takes(j) {
				jobs[record.JID] = j
			}
			request.Cursor = record.JID
		}
		if len(jobs) == maxJobs || len(records) < maxJobs {
			return jobs, nil
		}
	}
}
