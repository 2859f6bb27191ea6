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
		a.callLog(x).Info().Msg("call resumed")
	} else {
		a.callLog(x).Info().Msg("call started")
	}
}

// logReboot tells a reboot from a call that found none to be required. The manual has operators search for its message.
func (a *agent) logReboot(x *execution) {
	a.callLog(x).Warn().Msg("starting the reboot command")
}

// logEnd logs nothing of an execution that still runs, or never started.
func (a *agent) logEnd(x *execution, end ledger.Entry) {
	switch end.State {
	case bus.StateInterrupted:
		a.callLog(x).Info().Str("outcome", string(batch.Interrupted)).Msg("call ended")
	case bus.StateFinished:
		outcome := batch.Failed
		if end.Result.Retcode == 0 {
			outcome = batch.OK
		}
		a.callLog(x).Info().Str("outcome", string(outcome)).Int("retcode", end.Result.Retcode).Msg("call ended")
	default:
	}
}

// callLog names a call and who asked for it. Arguments, variables and returns may hold secrets, and are left out.
func (a *agent) callLog(x *execution) *zerolog.Logger {
	fields := a.log.With().
		Str("jid", x.id.JID).Int("call", x.id.Call).Int("attempt", x.id.Attempt).
		Str("fun", x.dispatch.Fun).Str("user", x.dispatch.User)
	if x.id.Target != "" {
		fields = fields.Str("target", x.id.Target)
	}
	return new(fields.Logger())
}
