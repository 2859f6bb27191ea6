package render

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
)

// tell says what a person should know as soon as it happens.
func (v *View) tell(u client.Update) {
	record := u.Record
	switch _, topic := u.Event.Job(); topic {
	case bus.TopicNew:
		v.tellNew(record)
	case bus.TopicStep:
		var step bus.StepData
		v.fail(bus.Decode(u.Event.Data, &step))
		if !v.live {
			v.say(stepLine(step.NamedStep))
		}
	case bus.TopicStart:
		v.tellStart(u)
	case bus.TopicCanceling, bus.TopicStopping:
		v.tellStop(topic, record)
	case bus.TopicPaused:
		words := record.JID
		if record.Stage > 0 {
			words += fmt.Sprint(" --stage ", record.Stage)
		}
		reason := oneLine(record.Reason)
		v.say(fmt.Sprintf("Job %s was %s; `brine jobs resume %s` carries it on.", record.JID, reason, words))
	case bus.TopicApproved:
		approval := record.Approvals[len(record.Approvals)-1]
		line := fmt.Sprintf("Job %s: approved by %s: %s", record.JID, approval.User, approval.Comment)
		v.say(oneLine(strings.TrimSuffix(line, ": ")))
	case bus.TopicQueued, bus.TopicWaiting:
		var status bus.StatusData
		v.fail(bus.Decode(u.Event.Data, &status))
		v.say(waiting(record, status.Obstacle))
	case bus.TopicNodes:
		v.say(fmt.Sprintf("Job %s has borrowed %s.", record.JID, Names(sortedIDs(record), namesShown)))
	case bus.TopicPriority:
		var change bus.PriorityData
		v.fail(bus.Decode(u.Event.Data, &change))
		v.say(fmt.Sprintf("Job %s: priority %d, %s", record.JID, change.Priority, oneLine(change.Reason)))
	case bus.TopicResized:
		var resized bus.ResizedData
		v.fail(bus.Decode(u.Event.Data, &resized))
		line := fmt.Sprintf("Job %s: window %d, set by %s", record.JID, record.Window, resized.User)
		if record.Window > 0 {
			v.say(strings.TrimSuffix(line, ", set by "))
		}
	case bus.TopicNotice:
		var notice bus.NoticeData
		v.fail(bus.Decode(u.Event.Data, &notice))
		v.say(fmt.Sprintf("Job %s: %s.", record.JID, oneLine(notice.Text)))
	default:
		v.tellMinions(topic, u)
	}
}

func (v *View) tellNew(record *bus.Record) {
	for _, notice := range record.Notices {
		v.say("Notice: " + oneLine(notice))
	}
	if v.opts.Verbose {
		fmt.Fprintf(v.asides, "Executing job with jid %s\n%s\n\n", record.JID, rule)
	} else if v.opts.ShowJID {
		fmt.Fprintf(v.asides, "jid: %s\n", record.JID)
	}
}

func (v *View) tellStart(u client.Update) {
	record := u.Record
	if record.Flow != nil {
		v.say(fmt.Sprintf("Job %s: %s, %s", record.JID, record.What(), Count(len(record.Steps), "step")))
		return
	}
	var start bus.BatchData
	v.fail(bus.Decode(u.Event.Data, &start))
	line := fmt.Sprintf("Job %s: %d up, window %d", record.JID, len(start.Available), record.Window)
	if len(start.Down) > 0 {
		line += fmt.Sprintf(", %d not answering: %s", len(start.Down), Names(start.Down, namesShown))
	}
	v.say(line)
}

func (v *View) tellStop(topic string, record *bus.Record) {
	canceling := topic == bus.TopicCanceling
	if canceling && record.Flow != nil {
		v.say(fmt.Sprintf("Job %s was %s; no more steps start.", record.JID, oneLine(record.Reason)))
		return
	}
	if canceling && record.ReasonCode == batch.ReasonKilled { // A notice follows.
		return
	}
	if record.Counts[batch.Running] == 0 { // The job's end follows.
		return
	}
	v.say(fmt.Sprintf("Job %s was %s; minions that have begun will finish.", record.JID, oneLine(record.Reason)))
}

func (v *View) tellMinions(topic string, u client.Update) {
	if len(u.Minions) == 0 {
		return
	}
	id := u.Minions[0]
	switch m := u.Record.Minions[id]; {
	case m.Late != nil && isLate(u.Event):
		v.say(fmt.Sprintf("%s returned late, with retcode %d; that does not change its outcome.", id, m.Late.Retcode))
	case topic == bus.TopicCall:
		var call bus.CallData
		if v.opts.Verbose && bus.Decode(u.Event.Data, &call) == nil {
			v.say(fmt.Sprintf("%s: %s: %s", call.ID, oneLine(cmp.Or(call.Name, call.Fun)), call.Outcome))
		}
	case m.Outcome == batch.TimedOut || m.Outcome == batch.Interrupted:
		v.say(fmt.Sprintf("%s: %s", Names(u.Minions, namesShown), m.Outcome))
	case v.opts.Verbose && m.Outcome == batch.Running:
		v.say("Executing run on " + Names(u.Minions, namesShown))
	}
}

func isLate(event bus.Event) bool {
	var data bus.ReturnData
	return bus.Decode(event.Data, &data) == nil && data.Late
}
