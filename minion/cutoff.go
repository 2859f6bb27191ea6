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
	// searchAgain is the pause after a search that has led to no move, and for how long a search's result holds.
	searchAgain = 4 * time.Second
	// answerTime is how long a master that is cut off gets to answer a ping.
	answerTime = 2 * time.Second
	// moveJitter spreads the moves of a master's minions.
	moveJitter = 0.45
)

// stay returns when a connection is lost, or has been left for another master.
//
// When its master says that it is cut off, the minion waits, searches for another master, and then says hello.
// It moves if its master answers that hello with a new warning. Otherwise a leader may be in reach again, which
// would see the minion go, and might count it as down.
func (a *agent) stay(ctx context.Context, conn bus.Conn, greeted <-chan struct{}) {
	var search <-chan time.Time
	var searched bool
	var foundAt time.Time
	for {
		select {
		case <-greeted:
			if searched {
				a.log.Info().Msg("this minion's master reaches its peers again")
			}
			greeted = nil
			searched = false
			foundAt = time.Time{}
			a.moves.Reset()
			if search != nil { // The warning may be newer than this answer, so the wait is only cut short.
				search = time.After(firstMove)
			}
		case master := <-a.cutOff:
			switch {
			case search != nil || master != conn.ConnectedServerName():
			case time.Since(foundAt) < searchAgain:
				a.move(conn)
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
			found := a.identity.endpoint(a.role()).PreferOther(ctx, conn.Conn)
			if found && conn.FlushTimeout(answerTime) != nil { // Its master has fallen silent too.
				a.move(conn)
				return
			}
			if found {
				foundAt = time.Now()
			} else if greeted != nil { // The last hello is still being repeated.
				search = time.After(searchAgain)
				continue
			}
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

func (a *agent) move(conn bus.Conn) {
	a.log.Warn().Msg("moving to another master")
	conn.Close()
}

func (a *agent) role() string { return bus.RoleMinion + " " + a.cfg.ID }
