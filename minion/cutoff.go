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
//
// When its master says that it is cut off, the minion waits, searches for another master, and then says hello.
// It moves only if its master answers that hello with a new warning. A leader that is in reach again would see the
// minion go, and might count it as down.
func (a *agent) stay(ctx context.Context, conn bus.Conn, greeted <-chan struct{}) {
	var search <-chan time.Time
	var searched, found bool
	for {
		select {
		case <-greeted:
			if searched {
				a.log.Info().Msg("this minion's master reaches its peers again")
			}
			a.moves.Reset()
			greeted = nil
			searched = false
			found = false
		case master := <-a.cutOff:
			switch {
			case search != nil || master != conn.ConnectedServerName():
			case found:
				a.log.Warn().Msg("moving to another master")
				conn.Close()
				return
			case searched:
				search = time.After(searchAgain)
			default:
				a.log.Warn().Msg("this minion's master cannot reach its peers")
				search = time.After(a.moves.NextBackOff())
			}
		case <-search:
			search = nil
			searched = true
			found = a.identity.endpoint(a.role()).PreferOther(ctx, conn.Conn)
			for len(a.cutOff) > 0 { // These warnings are older than the hello.
				<-a.cutOff
			}
			greeted = a.greet(ctx, false)
		case <-conn.Lost:
			a.log.Warn().AnErr("cause", conn.LastError()).Msg("connection lost")
			return
		case <-ctx.Done():
			return
		}
	}
}

func (a *agent) role() string { return bus.RoleMinion + " " + a.cfg.ID }
