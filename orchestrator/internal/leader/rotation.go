package leader

import (
	"fmt"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/election"
)

// catchUpWithSecret brings a journal that has just been recovered in line with this master's secret.
// A secret changes only between terms.
func (t *term) catchUpWithSecret(now time.Time) {
	t.announceRotation()
	t.core.Rotation.Reconcile(now, t.Secret)
	if count := t.core.Catalog.Reseal(t.Secret.Reseal); count > 0 {
		entry := bus.AuditEntry{Name: t.Secret.Fingerprint(), Detail: fmt.Sprintf("stored secrets: %d", count)}
		t.core.Audit(now, core.Master("ca.reseal"), entry)
	}
}

// announceRotation tells all masters, this one too, of the latest order. That must be stored.
func (t *term) announceRotation() {
	order := t.core.Rotation.Order()
	t.Election.Announce(func(self *election.Heartbeat) { self.Rotation = order })
}
