package core

import (
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core/catalog"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/core/loans"
	"github.com/brine/brine/orchestrator/internal/core/receipts"
	"github.com/brine/brine/orchestrator/internal/core/workflows"
)

// The subjects of the parts that are not any one job's. A backup restores only what is listed here.
var (
	// ReplacedSubjects each hold one record, which a write replaces.
	ReplacedSubjects = []string{fleet.Subjects, jobs.DrainSubject, catalog.SecretSubjects}
	// AppendedSubjects hold every record that was written to them.
	AppendedSubjects = []string{
		workflows.Subjects, loans.Subjects, access.AuditSubjects, receipts.Subjects, catalog.Subjects,
		effects.FollowingTables + ".>", effects.SafetyTables + ".>",
	}
)
