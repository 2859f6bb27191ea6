// Package verify reads all of a journal, and names whatever in it cannot be used.
package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/files"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// maxFaults bounds the faults that are named.
const maxFaults = 50

// Journal checks a journal that nobody writes to, and says what it holds.
func Journal(
	ctx context.Context, j *journal.Journal, unseal func([]byte) (map[string]string, error),
) (summary string, err error) {
	var faults []error
	remedy := "restore a backup that passes, or go on without these parts of jobs, which go with their jobs in time"
	var filesInUse map[string]bool
	c, err := core.Recover(ctx, time.Now(), j, core.Options{Unseal: unseal})
	if err != nil {
		faults = append(faults, err)
		remedy = "restore a backup that passes"
	} else {
		filesInUse = c.FilesInUse()
		faults = c.Catalog.Current().CheckSecrets()
	}
	subjects, err := j.Subjects(ctx, joblog.SubmissionSubject("*"))
	if err != nil {
		return "", err
	}
	for _, subject := range subjects {
		jid := joblog.JIDOf(subject)
		if err := checkJob(ctx, j, jid); err != nil {
			faults = append(faults, fmt.Errorf("job %s: %w", jid, err))
		}
	}
	count, fileFaults := files.Verify(ctx, j, filesInUse)
	faults = append(faults, fileFaults...)
	if len(faults) > 0 {
		verdict := fmt.Errorf("the journal is damaged, with %d faults; %s", len(faults), remedy)
		return "", errors.Join(append(faults[:min(len(faults), maxFaults)], verdict)...)
	}
	const text = "minions: %d, users: %d, jobs: %d, named workflows: %d, files: %d"
	minions := len(c.Fleet.Members())
	return fmt.Sprintf(text, minions, len(c.Users.List()), len(subjects), len(c.Workflows.List()), count), nil
}

func checkJob(ctx context.Context, j *journal.Journal, jid string) error {
	_, err := joblog.ReadSubmission(ctx, j, jid)
	if errors.Is(err, journal.ErrNotFound) { // A crash tore it, so it was never acknowledged.
		return nil
	}
	if err != nil {
		return err
	}
	seq := 1
	for e, err := range joblog.ReadLog(ctx, j, jid) {
		if err != nil {
			return err
		}
		if err := cmp.Or(e.CheckFollows(seq), checkReturn(ctx, j, jid, e)); err != nil {
			return err
		}
		seq = max(seq, e.Seq)
	}
	summary, err := joblog.ReadSummary(ctx, j, jid)
	switch {
	case errors.Is(err, journal.ErrNotFound):
		return nil
	case err == nil && summary.Seq > seq:
		return fmt.Errorf("the events after %d are missing from its log", seq)
	default:
		return err
	}
}

// checkReturn checks a return that is stored in chunks.
func checkReturn(ctx context.Context, j *journal.Journal, jid string, e joblog.Entry) error {
	if e.Result == nil {
		return nil
	}
	name := joblog.ReturnName(e.Minions[0], e.From)
	for number := 0; number*bus.ChunkSize < e.Result.Size; number++ {
		if _, err := j.Chunk(ctx, journal.ChunkName(jid, name, number)); err != nil {
			return fmt.Errorf("part of the return of %s: %w", e.Minions[0], err)
		}
	}
	return nil
}
