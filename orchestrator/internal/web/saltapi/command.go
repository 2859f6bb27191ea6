package saltapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/orchestrator/internal/web/httpauth"
)

// The clients.
const (
	local       = "local"
	localAsync  = "local_async"
	localBatch  = "local_batch"
	localSubset = "local_subset"
	runner      = "runner"
	runnerAsync = "runner_async"
	wheel       = "wheel"
)

var clients = []string{local, localAsync, localBatch, localSubset, runner, runnerAsync, wheel}

// Salt's defaults, where they differ from the batch spec's or must be known here.
const (
	asyncDelay  = batch.Duration(time.Second)
	pingTimeout = batch.Duration(5 * time.Second)
	batchWindow = "10%"
	subsetSize  = 3
	subsetOrder = "random"
)

// A command is a part that has been checked.
type command struct {
	credentials
	run action
}

// An action does what a command asks for.
type action func(*exchange) (answer, error)

// readCommands returns the one or more commands of a request, which all have the same credentials.
func readCommands(r *http.Request, read func(part) (command, error)) ([]command, error) {
	parts, err := readParts(r)
	if err != nil {
		return nil, err
	}
	commands := make([]command, len(parts))
	for i, part := range parts {
		commands[i], err = read(part)
		if err != nil {
			return nil, err
		}
		if commands[i].credentials != commands[0].credentials {
			return nil, httpauth.Invalid(errors.New("the commands have different credentials; " +
				"send those of each user in a request of their own"))
		}
	}
	return commands, nil
}

// clientOf returns the client that a part names, or else the fallback.
func clientOf(p part, fallback string) (string, error) {
	var head struct {
		Client string          `json:"client"`
		Fun    json.RawMessage `json:"fun"`
	}
	err := json.Unmarshal(p, &head)
	client := cmp.Or(head.Client, fallback)
	switch {
	case err != nil || client == "":
		return "", httpauth.Invalid(errors.New(`client: a command is an object that names one; add "client": "local"`))
	case len(head.Fun) > 0 && head.Fun[0] == '[':
		return "", unsupported("a list of functions in fun", "send a command for each, or list them under calls")
	default:
		return client, nil
	}
}

func readCommand(p part) (command, error) {
	client, err := clientOf(p, "")
	if err != nil {
		return command{}, err
	}
	switch client {
	case local, localAsync, localBatch, localSubset:
		return readLocal(p, client)
	case runner, runnerAsync:
		return readCall(p, runners)
	case wheel:
		return readCall(p, wheelFunctions)
	default:
		return command{}, unsupported(fmt.Sprintf("the client %.40q", client), "it has "+strings.Join(clients, ", "))
	}
}

// readSubmission reads a command of POST /minions. Salt takes any client there for local_async, which would run
// a local_batch or a local_subset on all of its targets at once.
func readSubmission(p part) (command, error) {
	client, err := clientOf(p, localAsync)
	if err != nil {
		return command{}, err
	}
	if client != local && client != localAsync {
		what := fmt.Sprintf("the client %.40q at /minions", client)
		return command{}, unsupported(what, "send it to /, or leave the client out and give batch or subset")
	}
	return readLocal(p, localAsync)
}

func readLocal(p part, client string) (command, error) {
	var c localCommand
	if err := p.decode(&c); err != nil {
		return command{}, err
	}
	c.Client = client
	spec, err := c.spec()
	return command{c.credentials, func(x *exchange) (answer, error) { return x.runLocal(c, spec) }}, err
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
	Sub        batch.Count     `json:"sub"`
	FailHard   bool            `json:"failhard"`
	Raw        bool            `json:"raw"`
	FullReturn bool            `json:"full_return"`
	batch.Spec
}

func (c localCommand) spec() (batch.Spec, error) {
	spec := c.Spec
	kind, err := targetType(c.TargetType, c.ExprForm)
	if err != nil {
		return spec, err
	}
	spec.TargetType = kind
	spec.Subset = cmp.Or(c.Subset, c.Sub)
	if c.Sub != 0 && c.Sub != spec.Subset {
		return spec, httpauth.Invalid(errors.New("sub and subset differ; give one of them"))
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
	if c.Client == localSubset {
		spec.Subset = cmp.Or(spec.Subset, subsetSize)
		spec.Order = cmp.Or(c.Order, subsetOrder)
	}
	spec.BatchOptional = c.BatchOptional || c.Client == localAsync
	if err := spec.Validate(); err != nil {
		return spec, httpauth.Invalid(err)
	}
	return spec, nil
}
