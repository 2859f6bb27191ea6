package dashboard

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/web/httpauth"
)

// What a job's page shows that the job's own events do not tell.

const (
	situationPause = 500 * time.Millisecond
	whyPause       = time.Second
)

// A shownJob returns a page's job, once that is known.
type shownJob func() (job summary, known bool)

// A situation is how a job stands among the others.
type situation struct {
	// Progress has a workflow's steps that are under way, nested ones too.
	Progress []stepState `json:"progress,omitempty"`
	// Stalled is the first of those that waits, if none of them runs.
	Stalled *bus.NamedStep `json:"stalled,omitempty"`
	// Queued says what the job waits for, if nothing of it runs.
	Queued  *bus.QueuedJob `json:"queued,omitempty"`
	Retries []bus.Retry    `json:"retries,omitempty"`
}

func followSituation(ctx context.Context, v viewer, shown shownJob, send func(any) error) error {
	return polled(situationPause, func(ctx context.Context, v viewer) (news, error) {
		var s situation
		var err error
		if job, known := shown(); known {
			s, err = v.situationOf(ctx, job)
		}
		return news{Situation: &s}, err
	})(ctx, v, send)
}

func (v viewer) situationOf(ctx context.Context, job summary) (s situation, err error) {
	if job.Status.Ended() {
		s.Retries, err = v.Retries(ctx, job.JID)
		return s, err
	}
	if job.Flow != nil {
		var steps []bus.NamedStep
		steps, err = v.Progress(ctx, job.JID)
		s.Progress = statesOf(steps)
		s.Stalled = stalledAt(steps)
	}
	if err != nil || job.Status == batch.StatusPaused || len(s.Progress)+job.Counts[batch.Running] > 0 {
		return s, err
	}
	queue, err := v.Queue(ctx)
	if i := slices.IndexFunc(queue.Items, func(q bus.QueuedJob) bool { return q.JID == job.JID }); i >= 0 {
		s.Queued = &queue.Items[i]
	}
	return s, err
}

// followWhy asks what the failures have in common, whenever the counts have changed.
func followWhy(ctx context.Context, v viewer, shown shownJob, send func(any) error) error {
	var asked batch.Counts
	return httpauth.Every(ctx, whyPause, func() error {
		job, known := shown()
		failures := job.Counts[batch.Failed] + job.Counts[batch.TimedOut] + job.Counts[batch.Interrupted]
		if !known || failures < 2 || maps.Equal(job.Counts, asked) {
			return nil
		}
		why, err := v.Why(ctx, job.JID)
		if err != nil { // The rest of the page does without.
			why = bus.Why{Findings: []bus.Finding{}, Summary: "the failures cannot be compared: " + err.Error()}
		}
		if !httpauth.Is(err, bus.CodeUnavailable) && !httpauth.Is(err, bus.CodeUncertain) {
			asked = job.Counts
		}
		return send(news{Why: &why})
	})
}
