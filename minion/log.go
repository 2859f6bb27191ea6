package minion

import (
	"github.com/rs/zerolog"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/minion/internal/ledger"
)

// logStart comes before the function runs, so that a reboot cannot outrun it.
func (a *agent) logStart(x *execution, resumed bool) {
	if resumed {
		a.logCall(x).Msg("call resumed")
	} else {
		a.logCall(x).Msg("call started")
	}
}

// logEnd logs nothing of an execution that still runs, or never started.
func (a *agent) logEnd(x *execution, end ledger.Entry) {
	switch end.State {
	case bus.StateInterrupted:
		a.logCall(x).Str("outcome", string(batch.Interrupted)).Msg("call ended")
	case bus.StateFinished:
		outcome := batch.Failed
		if end.Result.Retcode == 0 {
			outcome = batch.OK
		}
		a.logCall(x).Str("outcome", string(outcome)).Int("retcode", end.Result.Retcode).Msg("call ended")
	default:
	}
}

// logCall names a call and who asked for it. Arguments, variables and returns may hold secrets, and are left out.
func (a *agent) logCall(x *execution) *zerolog.Event {
	event := a.log.Info().
		Str("jid", x.id.JID).Int("call", x.id.Call).Int("attempt", x.id.Attempt).
		Str("fun", x.dispatch.Fun).Str("user", x.dispatch.User)
	if x.id.Target != "" {
		event.Str("target", x.id.Target)
	}
	return event
}
