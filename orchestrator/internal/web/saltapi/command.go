package saltapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/orchestrator/internal/web/httpauth"
)

// The clients.
const (
	local      = "local"
	localAsync = "local_async"
	localBatch = "local_batch"
	runner     = "runner"
)

// Salt's defaults, where they differ from the batch spec's or must be known here.
const (
	asyncDelay  = batch.Duration(time.Second)
	pingTimeout = batch.Duration(5 * time.Second)
	batchWindow = "10%"
)

// A command is a part that has been checked.
type command struct {
	credentials
	run func(*exchange) (answer, error)
}

func readCommand(p part) (command, error) {
	var head struct {
		Client string          `json:"client"`
		Fun    json.RawMessage `json:"fun"`
	}
	if json.Unmarshal(p, &head) != nil || head.Client == "" {
		err := errors.New(`client: a command is an object that names one; add "client": "local"`)
		return command{}, httpauth.Invalid(err)
	}
	if len(head.Fun) > 0 && head.Fun[0] == '[' {
		return command{}, unsupported("a list of functions in fun", "send a command for each, or list them under calls")
	}
	switch head.Client {
	case local, localAsync, localBatch:
		var c localCommand
		if err := p.decode(&c); err != nil {
			return command{}, err
		}
		spec, err := c.spec()
		return command{c.credentials, func(x *exchange) (answer, error) { return x.runLocal(c, spec) }}, err
	case runner:
		return readRunner(p)
	default:
		what := fmt.Sprintf("the client %.40q", head.Client)
		return command{}, unsupported(what, "use local, local_async, local_batch or runner")
	}
}

// A localCommand is a batch spec, with the names that only Salt has.
type localCommand struct {
	credentials
	Client   string `json:"client"`
	ExprForm string `json:"expr_form"`
	// Delay stands in place of the spec's, so that 0 differs from none.
	Delay      *batch.Duration `json:"batch_delay"`
	Wait       *batch.Duration `json:"batch_wait"`
	PingGather batch.Duration  `json:"batch_presence_ping_gather_job_timeout"`
	FailHard   bool            `json:"failhard"`
	Raw        bool            `json:"raw"`
	FullReturn bool            `json:"full_return"`
	batch.Spec
}

func (c localCommand) spec() (batch.Spec, error) {
	spec := c.Spec
	spec.TargetType = cmp.Or(c.TargetType, c.ExprForm)
	if c.ExprForm != "" && c.ExprForm != spec.TargetType {
		return spec, httpauth.Invalid(errors.New("expr_form and tgt_type differ; give one of them"))
	}
	_, manner := spec.Manner(batch.Tuning{})
	call, err := readArguments(spec.Call, manner)
	if err != nil {
		return spec, httpauth.Invalid(err)
	}
	spec.Call = call
	if delay := cmp.Or(c.Delay, c.Wait); delay != nil {
		spec.BatchDelay = *delay
	} else if c.Client == localAsync && c.Batch != "" {
		spec.BatchDelay = asyncDelay
	}
	if c.PingGather > 0 { // Salt waits for pings, and then so much longer for a probe of them.
		spec.PingTimeout = cmp.Or(c.PingTimeout, c.Timeout, pingTimeout) + c.PingGather
	}
	if c.FailHard {
		spec.MaxFailures = cmp.Or(c.MaxFailures, "0")
	}
	if c.Client == localBatch {
		spec.Batch = cmp.Or(c.Batch, batchWindow)
	}
	spec.BatchOptional = c.BatchOptional || c.Client == localAsync
	if err := spec.Validate(); err != nil {
		return spec, httpauth.Invalid(err)
	}
	return spec, nil
}
