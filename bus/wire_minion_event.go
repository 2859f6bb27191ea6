package bus

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/brine/brine/batch/target"
)

// Bounds on a [MinionEvent].
const (
	maxTag       = 200
	maxEventID   = 64
	maxEventData = 4 << 10
)

// A MinionEvent is what `brine-minion event` sends. The master's answer has only ID and Refusal.
type MinionEvent struct {
	// ID stays the same when it is sent again.
	ID   string            `json:"id"`
	Tag  string            `json:"tag,omitempty"`
	Data map[string]string `json:"data,omitempty"`
	// JID is the job whose command has sent it, if any.
	JID string `json:"jid,omitempty"`
	// Refusal says why the master has not stored it.
	Refusal string `json:"refusal,omitempty"`
}

// Validate refuses an event that is malformed or too large.
func (e MinionEvent) Validate() error {
	size := 0
	for key, value := range e.Data {
		size += len(key) + len(value) + 1
	}
	isNoName := func(part string) bool { return target.CheckID(part) != nil }
	switch {
	case len(e.Tag) > maxTag || slices.ContainsFunc(strings.Split(e.Tag, "/"), isNoName):
		const text = "%.80q is not a tag; write up to %d letters, digits and . - _ /, like disk/full"
		return fmt.Errorf(text, e.Tag, maxTag)
	case size > maxEventData:
		return fmt.Errorf("the event's data is larger than %d KiB; send less", maxEventData>>10)
	case len(e.ID) > maxEventID || isNoName(e.ID) || e.JID != "" && !IsJID(e.JID):
		return errors.New("the event's id or jid is malformed")
	default:
		return nil
	}
}

// MinionEventData is the data of brine/minion/<id>/enrolled, brine/minion/<id>/booted and
// brine/minion/<id>/event/<tag>.
type MinionEventData struct {
	ID   string            `json:"id"`
	Tag  string            `json:"tag,omitempty"`
	Data map[string]string `json:"data,omitempty"`
	Stamped
}
