package minion

import "fmt"

// The master keeps exclusive jobs apart. But once it has timed a minion out, it no longer knows that the
// minion's call is running, and gives the minion to the next job. Only the agent knows better.

// claimMachine notes that an exclusive call is about to run, or says why it must not.
func (a *agent) claimMachine(x *execution) error {
	if !x.dispatch.Exclusive {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for id, other := range a.executions {
		if other.hasMachine && id.JID != x.id.JID {
			const text = "a call of the exclusive job %s is still running here; " +
				"retry when it has ended, or end it with saltutil.kill_job"
			return fmt.Errorf(text, id.JID)
		}
	}
	x.hasMachine = true
	return nil
}

// freeMachine comes before any report of the call's end, upon which the master may send the next job's call.
func (a *agent) freeMachine(x *execution) {
	a.mu.Lock()
	defer a.mu.Unlock()
	x.hasMachine = false
}
