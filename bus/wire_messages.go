package bus

import (
	"bytes"
	"encoding/json"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus/transfer"
)

// Limits on what travels between a master and a minion.
const (
	// MaxInlineReturn is the largest return that a minion sends unasked. The
	// master fetches larger ones at its own pace, so a burst cannot swamp it.
	MaxInlineReturn = 16 << 10
	// ChunkSize is how much of a return or a file one message holds.
	ChunkSize = transfer.ChunkSize
	// MaxReturn is the largest return, as JSON.
	MaxReturn = 256 << 20
	// MaxOutput is the most text that one [Output] holds.
	MaxOutput = 32 << 10
	// MaxGrains is the largest set of grains, as JSON.
	MaxGrains = 128 << 10
)

// A Kind says what a message is. An order and the report that answers it have the same kind.
type Kind string

// The kinds.
const (
	// KindHello: a minion introduces itself, again and again until the master
	// says that its grains are stored.
	KindHello Kind = "hello"
	// KindPing: is the minion there?
	KindPing Kind = "ping"
	// KindDispatch: run a call. It is answered by a return or, if it came too late, as a probe is.
	KindDispatch Kind = "dispatch"
	// KindProbe: how does an execution stand? A finished one is answered by its return.
	KindProbe Kind = "probe"
	// KindReturn: a minion reports a result, again and again until the master says that it is stored.
	KindReturn Kind = "return"
	// KindChunk: part of a return that is too large to be sent unasked.
	KindChunk Kind = "chunk"
	// KindFile: a minion asks for a chunk of the file that its dispatch names, and the master sends it.
	KindFile Kind = "file"
	// KindCollect: a client wants a piece of what a fetch offers, which is answered as a chunk.
	// With no piece, the client has all of it or has failed.
	KindCollect Kind = "collect"
	// KindKeep: a minion's calls have succeeded, so it can drop the old files that it has kept for a revert.
	KindKeep Kind = "keep"
	// KindOutput: lines that a command has written. They are sent once, and may be lost.
	KindOutput Kind = "output"
	// KindCutOff: the master that a minion is connected to has no quorum, and another may do better.
	KindCutOff Kind = "cutoff"
	// KindMinionEvent: a minion sends an event of its own, again and again until the master answers.
	KindMinionEvent Kind = "minion-event"
	// KindEvent is an [Event].
	KindEvent Kind = "event"
	// KindResync is never sent. It stands where a [Channel] may have lost messages.
	KindResync Kind = "resync"
)

// An Execution is one try of one call of a job. A minion starts each at most once.
type Execution struct {
	JID string `json:"jid,omitempty"`
	// Target is the minion on whose behalf a call with run_on runs.
	Target string `json:"target,omitempty"`
	batch.Try
}

// An Order is a message from the master to a minion.
type Order struct {
	Versioned
	Kind Kind `json:"kind"`
	Execution
	Dispatch *Dispatch `json:"dispatch,omitempty"`
	// Agent, in a probe, is the agent that was sent the dispatch.
	Agent string `json:"agent,omitempty"`
	// Withdraw, in a probe, forbids the execution to start if it has not yet.
	Withdraw bool `json:"withdraw,omitempty"`
	// Kill, in a probe, ends it if it has.
	Kill bool `json:"kill,omitempty"`
	// Chunk is the number of a chunk, from 0. Data is a file's, and empty if it is not to be had.
	Chunk int    `json:"chunk,omitempty"`
	Data  []byte `json:"data,omitempty"`
	// Piece is a part of that chunk, and takes the place of Data. The first release ignores it.
	Piece *transfer.Piece `json:"piece,omitempty"`
	// Fault, in a collect, says why the client has failed.
	Fault string `json:"fault,omitempty"`
	// Hello is the number of the hello that is acknowledged.
	Hello int64 `json:"hello,omitempty"`
	// Stagger, in a hello, is how long to give a master's handshake before another is tried as well.
	// Only a large fleet is told. The first release ignores it.
	Stagger time.Duration `json:"stagger,omitempty"`
	// Master is the name of the master that is cut off.
	Master string `json:"master,omitempty"`
	// Event is the event that is answered.
	Event *MinionEvent `json:"event,omitempty"`
}

// A Dispatch is a call for one agent to run.
type Dispatch struct {
	batch.Call
	batch.Manner
	// File is what the call's source stands for.
	File   *File   `json:"file,omitempty"`
	Stream *Stream `json:"stream,omitempty"`
	// Env and Secrets are variables for the call's commands.
	// The minion stores no secret, and masks each in their output.
	Env     map[string]string `json:"env,omitempty"`
	Secrets map[string]string `json:"secrets,omitempty"`
	// Values are for a call that reads them. The minion does not store them.
	Values *Values `json:"values,omitempty"`
	// Exclusive has the agent refuse the call while one of another exclusive job is running. The first release
	// ignores it, and is then kept from that only by the master.
	Exclusive bool `json:"exclusive,omitempty"`
	// StartBy is the reading of the agent's own clock after which the call must not start.
	StartBy time.Duration `json:"start_by"`
	// The rest is only shown, by saltutil.find_job and the log. Target is left out if it is
	// a list or long, so that no minion learns of the others.
	User       string       `json:"user,omitempty"`
	Target     batch.Target `json:"tgt,omitempty"`
	TargetType string       `json:"tgt_type,omitempty"`
}

// Values are what a template or data.* sees of one minion, beside its grains and its secrets.
type Values struct {
	// Data is a map.
	Data json.RawMessage `json:"data,omitempty"`
	// Pins take the place of the minion's own grains.
	Pins   map[string]any `json:"pins,omitempty"`
	Inputs map[string]any `json:"inputs,omitempty"`
}

// A Stream asks for a command's output as it is written: at most so many bytes so often.
type Stream struct {
	Bytes int           `json:"bytes"`
	Every time.Duration `json:"every"`
}

// An Output is a piece of one of a command's streams. It ends within a line only if that is long, slow or the last.
type Output struct {
	Stderr bool `json:"stderr,omitempty"`
	// From and To are the places in the stream of its first byte and past its last. A gap shows what was left out.
	From int64  `json:"from"`
	To   int64  `json:"to"`
	Text string `json:"text"`
}

// A Report is a message from a minion to the master. Its subject says from
// whom and of what kind.
type Report struct {
	Versioned
	Execution
	// Agent names the sender among all that ever held the minion's key.
	Agent string `json:"agent"`
	// Clock is the agent's monotonic clock, which counts suspend, at sending.
	Clock time.Duration `json:"clock"`

	Hello  *Hello       `json:"hello,omitempty"`
	Event  *MinionEvent `json:"event,omitempty"`
	State  State        `json:"state,omitempty"`
	Result *Result      `json:"result,omitempty"`
	// Sum is the CRC-32 of a return that is only offered, or of which this is a piece. The first release has none.
	Sum    uint32  `json:"crc,omitempty"`
	Output *Output `json:"output,omitempty"`
	// Once marks a return that needs no acknowledgement: if it is lost, the call, which only reads, is made again.
	Once bool `json:"once,omitempty"`
	// Chunk, Data and Piece are as in an [Order].
	Chunk int             `json:"chunk,omitempty"`
	Data  []byte          `json:"data,omitempty"`
	Piece *transfer.Piece `json:"piece,omitempty"`
}

// A Hello says what a minion is.
type Hello struct {
	// Number grows with every connection and every change of the grains.
	Number int64 `json:"number"`
	// Connected is the agent's clock when it made this connection.
	Connected time.Duration   `json:"connected"`
	Release   string          `json:"release"`
	Grains    json.RawMessage `json:"grains"`
	// Level rises with each release that has new functions or keywords. The first release does not say.
	Level int `json:"level,omitempty"`
	// Boot tells this boot of the machine from all others. The first release does not say.
	Boot string `json:"boot,omitempty"`
	// ConfigFault says why the minion runs on its last good config, if it does.
	ConfigFault string `json:"config_fault,omitempty"`
	// CA is the fingerprint of the newest CA that the minion has stored. The first release does not say.
	CA string `json:"ca,omitempty"`
	// OldCA is the one before, while the minion still trusts that too.
	OldCA string `json:"old_ca,omitempty"`
}

// A State is how an execution stands on a minion.
type State string

// The states.
const (
	StateUnseen      State = "unseen"
	StateRunning     State = "running"
	StateFinished    State = "finished"
	StateWithdrawn   State = "withdrawn"
	StateInterrupted State = "interrupted"
)

// A Result is what a finished call gave.
type Result struct {
	Retcode int             `json:"retcode"`
	Return  json.RawMessage `json:"return,omitempty"`
	// Size stands in for a return that is to be fetched in chunks: its length in bytes.
	Size int `json:"size,omitempty"`
	// Aborted says that the call could not be made, or was ended from outside.
	Aborted bool `json:"aborted,omitempty"`
	// Cut has a mark for each stream of which the return lacks a part.
	Cut []Cut `json:"cut,omitempty"`
	// Changed says whether the call has changed anything or, in a test, would. It is nil if the function cannot tell.
	Changed *bool `json:"changed,omitempty"`
	// NotTested says that a test has skipped the call.
	NotTested bool `json:"not_tested,omitempty"`
}

// A Cut marks output that is not whole.
type Cut struct {
	// Stream is "stdout", "stderr", or "body" for that of an HTTP response.
	Stream string `json:"stream"`
	// Cause is [CutAtLimit] or [CutWhileOpen].
	Cause string `json:"cause"`
	// Kept is how many of the stream's first bytes the return has.
	Kept int64 `json:"kept"`
}

// The causes of a [Cut].
const (
	// CutAtLimit means that there was more than the minion keeps, or has room for.
	CutAtLimit = "limit"
	// CutWhileOpen means that a process which outlived the command could still write to the stream.
	CutWhileOpen = "open"
)

// Offer returns the result with a Size in place of its return.
func (r Result) Offer() *Result {
	r.Size = len(r.Return)
	r.Return = nil
	return &r
}

// Exit returns how the call finished.
func (r Result) Exit() batch.Exit {
	switch {
	case r.Retcode == 0:
		return batch.Zero
	case r.Aborted:
		return batch.Aborted
	default:
		return batch.NonZero
	}
}

// Effect returns what the call says that it has done.
func (r Result) Effect() batch.Effect {
	switch {
	case r.NotTested:
		return batch.NotTested
	case r.Changed != nil && !*r.Changed:
		return batch.Unchanged
	case r.Aborted && bytes.HasPrefix(r.Return, []byte(`"not run: `)): // A minion of any release says so.
		return batch.Unchanged
	default:
		return batch.MayHaveChanged
	}
}

// An Enrolment asks for the sender's key to be accepted under an id.
type Enrolment struct {
	Versioned
	ID string `json:"id"`
	// Token is the secret of a join token, if the minion has one.
	Token string `json:"token,omitempty"`
	// Agent is the name that the sender gives in a [Report].
	Agent string `json:"agent,omitempty"`
}

// An Admission answers an [Enrolment].
type Admission struct {
	Versioned
	State KeyState `json:"state"`
	// Reason tells the minion's operator why the key is not accepted, and what to do.
	Reason string `json:"reason,omitempty"`
	// ID is set if the key has another id, under which the master has heard this very agent. So the sender is no clone.
	ID string `json:"id,omitempty"`
}
