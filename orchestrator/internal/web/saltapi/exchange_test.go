package saltapi

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/web/httpauth"
)

func TestLargeRepliesTakeTurns(t *testing.T) {
	large := make(chan struct{}, 1)
	first := &turn{slots: large}
	if err := errors.Join(first.take(t.Context()), first.take(t.Context())); err != nil {
		t.Fatal(err)
	}
	gone, leave := context.WithCancel(t.Context())
	leave()
	second := &turn{slots: large}
	if second.take(gone) == nil {
		t.Error("two exchanges share one slot")
	}
	second.release()
	if len(large) != 1 {
		t.Error("an exchange that had no slot has given one back")
	}
	first.release()
	if len(large) != 0 {
		t.Error("the slot is not given back")
	}
}

func TestAWaitForATurnEndsAndInvitesNoSecondRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		x := &exchange{ctx: t.Context(), list: turn{slots: make(chan struct{})}}
		err := x.list.take(x.ctx)
		if !httpauth.Is(x.explain(err), httpauth.CodeTooMany) {
			t.Errorf("a read ends with %v", err)
		}
		x.started = []string{"20260101000000000000"}
		if !httpauth.Is(x.explain(err), bus.CodeUncertain) {
			t.Errorf("a request that has started a job ends with %#v", x.explain(err))
		}
	})
}
