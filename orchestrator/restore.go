package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"os"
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

// claimJournal takes the journal over, and imports this master's backup if the journal awaits one.
func (t *term) claimJournal(ctx context.Context) (restoring bool, err error) {
	err = t.journal.TakeOver(ctx, func(previous string) (string, error) {
		masters, all := t.election.Heard(time.Now())
		offered := slices.ContainsFunc(masters, func(m election.Heartbeat) bool { return m.Restoring })
		switch restoring = previous == restoringMark || previous == "" && offered; {
		case restoring && t.folder.hasBackup():
			return restoringMark, nil
		case restoring:
			return "", fmt.Errorf("%w: the journal awaits the master that was given the backup", errResign)
		case previous == "" && !all:
			return "", errors.New("a new cluster waits for all its masters")
		}
		return t.cfg.Name, nil
	})
	if err != nil || !t.folder.hasBackup() {
		return false, err
	}
	if !restoring {
		t.log.Warn().Msg("the journal is in use, so the copy of a backup in the data folder is dropped")
		return false, t.dropBackup()
	}
	file, err := os.Open(t.folder.backupPath())
	if err != nil {
		return false, err
	}
	defer file.Close()
	t.log.Info().Msg("restoring a backup")
	return true, backup.Import(ctx, file, t.journal)
}

// finishRestore pauses the unfinished jobs, since the fleet has moved on, and then opens the journal to all masters.
func (t *term) finishRestore(ctx context.Context) error {
	t.state.Board.Restored(time.Now())
	if _, err := t.step(ctx); err != nil {
		return err
	}
	if err := t.journal.Commit(ctx, []journal.Write{journal.Leader(t.cfg.Name)}); err != nil {
		return err
	}
	return t.dropBackup()
}

func (t *term) dropBackup() error {
	t.election.Announce(func(self *election.Heartbeat) { self.Restoring = false })
	return os.Remove(t.folder.backupPath())
}
