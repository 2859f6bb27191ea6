package leader

import (
	"context"
	"fmt"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
)

// watermarkInterval bounds how far a crash can leave the watermark behind the journal.
const watermarkInterval = 100 * time.Millisecond

func (t *term) syncWatermark(ctx context.Context) error {
	tick := time.Tick(watermarkInterval)
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
		if err := t.Journal.SyncWatermark(ctx); err != nil {
			return err
		}
	}
}

// goOnAfterLoss treats a journal that has lost writes as it would a backup. The folder's copy of the keys
// is later than the journal, so whoever is missing from that copy has been removed, and is removed again.
func (t *term) goOnAfterLoss(ctx context.Context) error {
	now := time.Now()
	var revoked []string
	if saved := t.Folder.Keys(); saved != nil {
		revoked = t.core.RevokeAllBut(now, saved)
	}
	t.core.Jobs.Restored(now, "the journal has lost writes")
	t.core.Audit(now, core.Master("accept-loss"), bus.AuditEntry{Detail: fmt.Sprintf("removed again: %q", revoked)})
	if err := t.carryOut(ctx, t.core.Step(now)); err != nil {
		return err
	}
	t.Log.Warn().Strs("removed_again", revoked).
		Msg("going on after a loss; the unfinished jobs are paused, and recent changes may be undone")
	return t.Journal.LossHandled()
}
