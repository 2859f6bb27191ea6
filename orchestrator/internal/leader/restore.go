package leader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/brine/brine/orchestrator/internal/backup"
	"github.com/brine/brine/orchestrator/internal/election"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// A restored folder holds a backup, which its master imports when it first
// leads. Until that is complete the journal's leader record says so, and only
// a master with the backup may take over.

// restoringMark cannot be a master's name.
const restoringMark = "(restoring)"

// CheckComplete returns an error for a journal that no master has led yet, or that awaits the rest of a backup.
func CheckComplete(ctx context.Context, j *journal.Journal) error {
	name, err := j.Last(ctx, journal.Leader("").Subject)
	if err != nil || string(name) == restoringMark {
		return errors.Join(err, errors.New("the journal is not complete yet; try again once a master leads"))
	}
	return nil
}

// claimJournal takes the journal over, and imports this master's backup if the journal awaits one.
func (t *term) claimJournal(ctx context.Context) (restoring bool, err error) {
	err = t.Journal.TakeOver(ctx, func(previous string) (string, error) {
		masters, all := t.Election.Heard(time.Now())
		offered := slices.ContainsFunc(masters, func(m election.Heartbeat) bool { return m.Restoring })
		restoring = previous == restoringMark || previous == "" && offered
		switch {
		case restoring && t.Folder.HasBackup():
			return restoringMark, nil
		case restoring:
			return "", fmt.Errorf("%w: the journal awaits the master that was given the backup", ErrResign)
		case previous == "" && !all:
			return "", errors.New("a new cluster waits for all its masters")
		}
		return t.Name, nil
	})
	if err != nil || !t.Folder.HasBackup() {
		return false, err
	}
	if !restoring {
		t.Log.Warn().Msg("the journal is in use, so the copy of a backup in the data folder is dropped")
		return false, t.dropBackup()
	}
	file, err := t.Folder.OpenBackup()
	if err != nil {
		return false, err
	}
	defer file.Close()
	t.Log.Info().Msg("restoring a backup")
	return true, backup.Import(ctx, file, t.Journal)
}

// finishRestore pauses the unfinished jobs, since the fleet has moved on, and then opens the journal to all masters.
func (t *term) finishRestore(ctx context.Context) error {
	t.core.Restored(time.Now(), "restored from a backup")
	if err := t.carryOut(ctx, t.core.Step(time.Now())); err != nil {
		return err
	}
	if err := t.Journal.Commit(ctx, []journal.Write{journal.Leader(t.Name)}); err != nil {
		return err
	}
	return t.dropBackup()
}

func (t *term) dropBackup() error {
	t.Election.Announce(func(self *election.Heartbeat) { self.Restoring = false })
	return t.Folder.DropBackup()
}
