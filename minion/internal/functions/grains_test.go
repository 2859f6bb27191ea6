package functions

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/brine/brine/batch"
)

// unheardMinion has a master that never confirms its grains.
type unheardMinion struct{ Minion }

func (unheardMinion) RefreshGrains(context.Context) (<-chan struct{}, error) {
	return make(chan struct{}), nil
}

func TestRefreshGrainsFailsUnlessTheMasterConfirms(t *testing.T) {
	env := Env{Minion: unheardMinion{}, Deadline: time.Millisecond}
	call := batch.Call{Fun: "saltutil.refresh_grains"}
	_, err := env.Find(call, false).Run(t.Context(), env, call)
	if err == nil || !strings.Contains(err.Error(), "the master has not confirmed them: timed out") {
		t.Errorf("got %v", err)
	}
}

// Salt has grains of its own to refresh, but knows nothing of Brine's jobs.
func TestSaltCallGetsRefreshGrainsButNotFindJob(t *testing.T) {
	var env Env
	env.Salt = true
	for name, want := range map[string]Nature{"saltutil.refresh_grains": Supervised, "saltutil.find_job": ReadOnly} {
		if got := env.Find(batch.Call{Fun: name}, false).Nature; got != want {
			t.Errorf("%s: got nature %d, want %d", name, got, want)
		}
	}
}
