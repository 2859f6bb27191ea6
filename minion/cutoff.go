package minion

import (
	"context"
	"time"

	"github.com/brine/brine/bus"
)

// A minion whose master is cut off from its peers looks for another master.
// If no master has a majority, each of them sends the minion on. So its moves get ever rarer.
const (
	firstMove   = 2 * time.Second
	longestMove = 2 * time.Minute
	// searchAgain is the pause after a search in which no other master has answered.
	searchAgain = 4 * time.Second
	// moveJitter spreads the moves of a master's minions.
	moveJitter = 0.45
)

// stay returns when a connection is lost, or has been left for another master.
// It is left once its master says that it is cut off, unless a leader answers a hello first.
func (a *agent) stay(ctx context.Context, conn bus.Conn, greeted <-chan struct{}) {
	var move <-chan time.Time
	for {
		select {
		case <-greeted:
			a.moves.Reset()
			greeted = nil
			move = nil
		case master := <-a.cutOff:
			if move != nil || master != conn.ConnectedServerName() {
				continue
			}
			a.log.Warn().Msg("this minion's master cannot reach its peers")
			if greeted == nil { // The answer to a new hello will show that a leader is in reach again.
				greeted = a.greet(ctx, false)
			}
			move = time.After(a.moves.NextBackOff())
		case <-move:
			if a.identity.endpoint(a.role()).Leave(ctx, conn.Conn) {
				a.log.Warn().Msg("moving to another master")
				return
			}
			move = time.After(searchAgain)
		case <-conn.Lost:
			a.log.Warn().AnErr("cause", conn.LastError()).Msg("connection lost")
			return
		case <-ctx.Done():
			return
		}
	}
}

func (a *agent) role() string { return bus.RoleMinion + " " + a.cfg.ID }
