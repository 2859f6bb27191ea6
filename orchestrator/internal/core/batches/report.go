package batches

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// Bounds on what a minion says of itself.
const (
	maxAgentName = 32
	maxRelease   = 100
	maxBoot      = 200
)

// A Report is a minion's report that has been checked.
type Report struct {
	Minion string
	Kind   bus.Kind
	bus.Report
	// Fetched says that the chunks of its return are stored.
	Fetched bool
}

// target returns the minion that a report is about.
func (r Report) target() string { return cmp.Or(r.Target, r.Minion) }

// ReadReport checks a message from a minion, which may have sent anything at all.
func ReadReport(m bus.Message) (Report, error) {
	r := Report{Minion: m.Minion, Kind: m.Kind}
	if err := bus.Decode(m.Data, &r.Report); err != nil {
		return r, err
	}
	r.JID = m.JID
	if err := r.check(); err != nil {
		return r, err
	}
	if r.Hello != nil {
		r.Hello.Grains = bus.Tame(r.Hello.Grains)
		r.Hello.Boot = fmt.Sprintf("%.*s", maxBoot, r.Hello.Boot)
		r.Hello.CA = fmt.Sprintf("%.*s", len(bus.Fingerprint(nil)), r.Hello.CA)
		r.Hello.OldCA = fmt.Sprintf("%.*s", len(bus.Fingerprint(nil)), r.Hello.OldCA)
		r.Hello.ConfigFault = fmt.Sprintf("%.500s", strings.ReplaceAll(r.Hello.ConfigFault, "\n", "; "))
	}
	if r.State == bus.StateFinished {
		r.Result = tame(r.Result)
	}
	return r, nil
}

func (r Report) check() error {
	const maxOutput = 3 * bus.MaxOutput // A bad byte becomes three.
	switch {
	case len(r.Agent) > maxAgentName || target.CheckID(r.Agent) != nil || strings.Contains(r.Agent, "."):
		return errors.New("its agent has no valid name")
	case r.Hello != nil && (len(r.Hello.Grains) > bus.MaxGrains || len(r.Hello.Release) > maxRelease):
		return errors.New("its hello is too large")
	case r.Kind == bus.KindOutput && (r.Output == nil || len(r.Output.Text) > maxOutput):
		return errors.New("its output is malformed")
	case r.Target != "" && target.CheckID(r.Target) != nil:
		return errors.New("its target is malformed")
	case r.Piece != nil && (!r.Piece.Valid() || r.Piece.Chunk() != r.Chunk || len(r.Piece.Data) > 0):
		return errors.New("its piece is malformed")
	case r.State == bus.StateFinished && !isWellFormed(r.Result):
		return errors.New("its result is malformed")
	case r.Kind == bus.KindMinionEvent:
		return cmp.Or(r.Event, new(bus.MinionEvent)).Validate()
	default:
		return nil
	}
}

// isWellFormed bounds a result. It allows names of cuts that a later minion may add.
func isWellFormed(result *bus.Result) bool {
	const maxCuts, maxName = 8, 32
	if result == nil || len(result.Return) > bus.MaxInlineReturn || result.Size < 0 {
		return false
	}
	tooLong := func(c bus.Cut) bool { return len(c.Stream) > maxName || len(c.Cause) > maxName }
	return len(result.Cut) <= maxCuts && !slices.ContainsFunc(result.Cut, tooLong)
}

// tame makes a well-formed result safe to store.
func tame(result *bus.Result) *bus.Result {
	switch {
	case result.Size > bus.MaxReturn:
		text := fmt.Sprintf("the return is larger than %d MiB, and was dropped", bus.MaxReturn>>20)
		return &bus.Result{Retcode: 1, Return: wire.Encode(text)}
	case result.Size > 0:
		result.Return = nil
	default:
		result.Return = bus.Tame(result.Return)
	}
	return result
}
