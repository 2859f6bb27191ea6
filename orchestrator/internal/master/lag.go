package master

import (
	"context"
	"time"

	"github.com/brine/brine/orchestrator/internal/election"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// lagCheck is how often a master of a cluster compares its copy of the journal with those of its peers.
const lagCheck = 250 * time.Millisecond

// watchCopies tells the other masters how this one's copy of the journal stands. A damaged copy is kept from leading.
func (m *master) watchCopies(ctx context.Context) {
	var judge election.LagJudge
	lag := election.CatchingUp
	for pause(ctx, lagCheck) {
		states, current := m.broker.Replicas(journal.Streams)
		copies := map[string]election.Copy{}
		for name, state := range states {
			copies[name] = election.Copy{Last: state.LastSeq, Count: state.Msgs}
		}
		beats, _ := m.election.Heard(time.Now())
		earlier := lag
		lag = judge.Judge(time.Now(), copies, current, beats[1:])
		m.election.Announce(func(self *election.Heartbeat) {
			self.Copies = copies
			self.Lag = lag
		})
		if lag != earlier {
			m.logLag(lag)
		}
		if lag == election.Damaged {
			for _, name := range journal.Streams {
				m.broker.Resign(name)
			}
		}
	}
}

func (m *master) logLag(lag election.Lag) {
	switch lag {
	case election.CaughtUp:
		m.Log.Info().Msg("caught up")
	case election.CatchingUp:
		m.Log.Warn().Msg("fallen behind, and catching up")
	case election.Damaged:
		m.Log.Error().Msg(election.DamagedCopy)
	}
}
