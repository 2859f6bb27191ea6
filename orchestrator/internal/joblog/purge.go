package joblog

import (
	"context"

	"github.com/brine/brine/orchestrator/internal/journal"
)

// Purge deletes all the records of a job. It takes the submission first. A crash then leaves remains
// that the next leader clears away, and never a job that has lost its end and looks unfinished.
func Purge(ctx context.Context, j *journal.Journal, jid string) error {
	if err := j.Purge(ctx, SubmissionSubject(jid)); err != nil {
		return err
	}
	if err := j.PurgeChunks(ctx, jid+".>"); err != nil {
		return err
	}
	return j.Purge(ctx, allSubjectsOf(jid))
}
