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
	if err := t.files.DropDamaged(ctx); err != nil {
		return err
	}
	now := time.Now()
	var revoked []string
	var detail string
	if saved := t.Folder.Keys(); saved != nil {
		revoked = t.core.RevokeAllBut(now, saved)
		detail = fmt.Sprintf("removed again: %q", revoked)
	} else {
		detail = "the copy of the keys is lost too, so users and minions that were removed may be back; " +
			"check `brine users list` and `brine keys list`"
		t.sweeper.warnings.add("keys", detail, t.Log)
	}
	t.core.Restored(now, "the journal has lost writes")
	t.core.Audit(now, core.Master("accept-loss"), bus.AuditEntry{Detail: detail})
	if err := t.carryOut(ctx, t.core.Step(now)); err != nil {
		return err
	}
	t.Log.Warn().Strs("removed_again", revoked).
		Msg("going on after a loss; the unfinished jobs are paused, and recent changes may be undone")
	return t.Journal.LossHandled()
}
