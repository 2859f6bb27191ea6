// Package catalog holds what a team defines once: its documents, and its stored secrets.
//
// A change is worked out beside the loop, on a [View], and [Catalog.Commit] then stores it as one record.
// A kind of document brings only its type and its checks, and has a line in kinds.
//
// It does no I/O and reads no clock.
package catalog

import (
	"context"
	"maps"
	"sync/atomic"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/core/loans/nodes"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// Subjects matches the [effects.Log] of the documents, and SecretSubjects the secrets.
const (
	Subjects       = "catalog.>"
	SecretSubjects = secretPrefix + ">"
	secretPrefix   = "secret."
)

// Feature is what any change of the catalog is to an older master.
var Feature = journal.Feature{Use: "the catalog has records of its own", Format: 2}

// Config is what a master's config adds to the catalog.
type Config struct {
	Nodegroups map[string][]string
	Providers  nodes.Providers
}

// A Catalog belongs to the loop, but any goroutine may call [Catalog.Current].
type Catalog struct {
	turn    *effects.Turn
	log     *effects.Log
	secrets effects.Records
	current atomic.Pointer[View]
}

// New returns a catalog with no documents. Unseal opens a stored secret.
func New(config Config, unseal Unseal, turn *effects.Turn, outdated effects.Outdated) *Catalog {
	c := &Catalog{turn: turn, log: effects.NewLog("catalog", outdated)}
	empty := &View{config: config, unseal: unseal}
	c.current.Store(empty.with(nil))
	return c
}

// Current returns the catalog as it is now.
func (c *Catalog) Current() *View { return c.current.Load() }

// Recover reads the documents and the secrets.
func (c *Catalog) Recover(ctx context.Context, _ time.Time, from journal.Store) error {
	var versions []*Document
	err := c.log.Replay(ctx, from, func(record journal.Record) error {
		var stored []*Document
		err := bus.Decode(record.Data, &stored)
		versions = append(versions, stored...)
		return err
	})
	if err != nil {
		return err
	}
	last := map[bus.DocumentName]*Document{}
	for _, d := range versions {
		last[d.DocumentName] = d
	}
	for _, d := range last {
		if !d.Deleted {
			d.reread()
		}
	}
	view := c.Current().with(versions)
	c.current.Store(view)
	return c.recoverSecrets(ctx, from, view)
}

// A Change is a view that differs from an earlier one, and how.
type Change struct {
	base, next *View
	// Versions are the documents that are new, changed or deleted.
	Versions  []*Document
	Unchanged int
	secrets   []*StoredSecret // The values that are set or deleted.
}

// IsEmpty reports whether the change changes nothing.
func (ch *Change) IsEmpty() bool { return len(ch.Versions) == 0 && len(ch.secrets) == 0 }

// ErrStale means that another change came first. The change must be worked out again.
var ErrStale = wire.Refuse(bus.CodeUnavailable, "the catalog is being changed by others; try again")

// Commit stores a change.
func (c *Catalog) Commit(change *Change) error {
	if change.base != c.Current() {
		return ErrStale
	}
	if change.IsEmpty() {
		return nil
	}
	c.current.Store(change.next)
	c.turn.Format = max(c.turn.Format, Feature.Format)
	if len(change.Versions) > 0 {
		snapshot := func() []byte { return wire.Encode(change.next.allVersions()) }
		c.log.Store(c.turn, wire.Encode(change.Versions), snapshot)
	}
	c.storeSecrets(change.secrets)
	return nil
}

// AddFiles adds the SHA-256 of every file that a runbook has to a set.
func (c *Catalog) AddFiles(used map[string]bool) { maps.Copy(used, c.Current().files) }
