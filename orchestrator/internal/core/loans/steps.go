package loans

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/core/loans/nodes"
)

// The node requests of steps. Each has the jid of its step as its id.

// Borrow asks for a step's machines. It returns them once they are lent, and an error if the step must give up.
func (l *Loans) Borrow(now time.Time, step *jobs.Job) (minions []string, provider string, err error) {
	request := l.engine.Request(step.JID)
	switch {
	case request == nil || request.State == bus.LoanCanceled: // It was withdrawn for a pause.
		return nil, "", l.requestFor(now, step)
	case request.State == bus.LoanFulfilled:
		return request.View().Nodes, request.Provider, l.permit(now, step, request.Nodes)
	case request.State.Waiting():
		return nil, "", nil
	default:
		return nil, "", errors.New("no nodes: " + request.Reason)
	}
}

func (l *Loans) requestFor(now time.Time, step *jobs.Job) error {
	wanted := *step.Loan
	wanted.Priority = cmp.Or(wanted.Priority, new(step.Priority()))
	loan := bus.Loan{ID: step.JID, Requestor: step.User, Request: wanted, Lineage: step.Lineage}
	l.hasNews = true
	if err := l.engine.Submit(now, nodes.Request{Loan: loan}); err != nil {
		return fmt.Errorf("no nodes: %w", err)
	}
	return nil
}

// permit checks the user's rules against the machines, which were not known when the step was accepted.
func (l *Loans) permit(now time.Time, step *jobs.Job, minions []string) error {
	user, err := jobs.Authority(now, l.parts.Users, step.User, step.Cause)
	if err == nil {
		err = user.Permit(step.Spec, minions)
	}
	if err != nil {
		l.turn.NoteRefusedStart(now, step.User, step.JID, err)
	}
	return err
}

// followStep brings a step's request in line with the step's job.
func (l *Loans) followStep(now time.Time, request *nodes.Request) {
	step := l.parts.Jobs.Get(request.ID)
	switch {
	case step == nil || step.Ended():
		if len(l.parts.Workflows.HeldFor(request.Parent, request.Step)) == 0 {
			l.engine.Release(now, request.ID, batch.ReasonStepEnded, "its step has ended")
		}
	case request.State == bus.LoanRequested && !step.WouldRun():
		l.engine.Release(now, request.ID, batch.ReasonStepStopped, "its step is paused or stopped")
	case step.Loan.Priority == nil:
		l.engine.Prioritize(request.ID, step.Priority())
	}
}
