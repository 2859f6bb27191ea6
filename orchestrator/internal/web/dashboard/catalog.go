package dashboard

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/brine/brine/bus"
)

func listRunbooks(ctx context.Context, v viewer) (table[bus.Runbook], error) {
	runbooks, err := v.Runbooks(ctx)
	return pageOf(runbooks, v.query.Get("from")), err
}

type runbookPage struct {
	bus.Runbook
	Fields []formField `json:"fields"`
}

// A formField is an input of a runbook. Its values are text, as on a command line.
type formField struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	Accepts     string `json:"accepts"`
	// Choices are all that it takes, if those are few.
	Choices []string `json:"choices,omitempty"`
	// Default is nil if it is required.
	Default *string `json:"default,omitempty"`
}

func showRunbook(ctx context.Context, v viewer) (runbookPage, error) {
	runbook, err := v.Runbook(ctx, v.query.Get("id"))
	page := runbookPage{runbook, []formField{}}
	for _, name := range slices.Sorted(maps.Keys(runbook.Inputs)) {
		input := runbook.Inputs[name]
		field := formField{Name: name, Description: input.Description, Accepts: input.Accepts(), Choices: input.Values}
		if input.Type == "boolean" {
			field.Choices = []string{"false", "true"}
		}
		if input.Default != nil {
			field.Default = new(fmt.Sprint(input.Default))
		}
		page.Fields = append(page.Fields, field)
	}
	return page, err
}

type schedulesPage struct {
	Schedules table[bus.Schedule] `json:"schedules"`
	Triggers  table[bus.Trigger]  `json:"triggers"`
}

func listSchedules(ctx context.Context, v viewer) (page schedulesPage, err error) {
	schedules, err := v.Schedules(ctx)
	if err != nil {
		return page, err
	}
	triggers, err := v.Triggers(ctx)
	return schedulesPage{pageOf(schedules, v.query.Get("from")), pageOf(triggers, v.query.Get("triggers"))}, err
}

type schedulePage struct {
	// State is nil for a restricted approver, who may see only the review.
	State  *bus.Schedule      `json:"state,omitempty"`
	Review bus.ScheduleReview `json:"review"`
}

func showSchedule(ctx context.Context, v viewer) (page schedulePage, err error) {
	name := v.query.Get("id")
	page.Review, err = v.ReviewSchedule(ctx, name)
	if err != nil || !v.seesFleet {
		return page, err
	}
	all, err := v.Schedules(ctx)
	if i := slices.IndexFunc(all, func(s bus.Schedule) bool { return s.Name == name }); i >= 0 {
		page.State = &all[i]
	}
	return page, err
}

func listDocuments(ctx context.Context, v viewer) (table[bus.Document], error) {
	documents, err := v.Documents(ctx, bus.DocumentsRequest{Kind: v.query.Get("kind")})
	return pageOf(documents, v.query.Get("from")), err
}

// showDocument has a document's versions with their diffs, the newest first.
func showDocument(ctx context.Context, v viewer) (bus.Page[bus.Document], error) {
	kind, name, _ := strings.Cut(v.query.Get("id"), "/")
	return v.DocumentHistory(ctx, bus.DocumentName{Kind: kind, Name: name})
}
