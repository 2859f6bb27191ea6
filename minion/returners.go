package minion

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/minion/internal/functions"
	"github.com/brine/brine/minion/internal/process"
)

// returnerTime is how long a returner may hold up its call's slot.
const returnerTime = 30 * time.Second

// returned is what a returner reads: Salt's fields, and on whose behalf the call ran.
type returned struct {
	ID      string          `json:"id"`
	Target  string          `json:"target"`
	JID     string          `json:"jid"`
	Fun     string          `json:"fun"`
	FunArgs []any           `json:"fun_args"`
	Return  json.RawMessage `json:"return"`
	Retcode int             `json:"retcode"`
	Success bool            `json:"success"`
	Cut     []bus.Cut       `json:"cut,omitempty"`
}

func (a *agent) checkReturners(d *bus.Dispatch) error {
	for _, name := range d.Returners {
		path := functions.Executable(a.cfg.ReturnersDir, name)
		if path == "" {
			return fmt.Errorf("this minion has no returner %.80q; "+
				"put a program of that name in its returners_dir", name)
		}
		if err := functions.CheckProgram(path); err != nil {
			return err
		}
	}
	return nil
}

// callReturners runs each returner at most once, after the result is safe in the ledger. A failure is only logged.
func (a *agent) callReturners(ctx context.Context, x *execution, result *bus.Result) {
	d := x.dispatch
	if d == nil || result == nil || len(d.Returners) == 0 {
		return
	}
	if a.cfg.fallback != nil { // The call was refused, or an earlier agent began it.
		a.log.Warn().Str("jid", x.id.JID).Msg("no returner is run on the last good config")
		return
	}
	input, _ := bus.Encode(returned{ // All of it has been JSON before.
		ID:      a.cfg.ID,
		Target:  cmp.Or(x.id.Target, a.cfg.ID),
		JID:     x.id.JID,
		Fun:     d.Fun,
		FunArgs: d.Shown(),
		Return:  result.Return,
		Retcode: result.Retcode,
		Success: result.Retcode == 0,
		Cut:     result.Cut,
	})
	for i, name := range d.Returners {
		dir := filepath.Join(a.commandDir(x.id), "returner"+strconv.Itoa(i))
		if err := a.callReturner(ctx, name, dir, string(input)+"\n"); err != nil {
			a.log.Warn().Err(err).Str("jid", x.id.JID).Str("returner", name).Msg("a returner failed")
		}
	}
}

// callReturner uses a supervisor, so that a returner has the surroundings of any command, and leaves nothing running.
func (a *agent) callReturner(ctx context.Context, name, dir, input string) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	if err := process.Prepare(dir); err != nil {
		return err
	}
	c := functions.PlainCommand(ctx, functions.Executable(a.cfg.ReturnersDir, name))
	c.Stdin = input
	c.Timeout = returnerTime
	c.StartBy = process.Clock() + returnerTime
	p, err := process.Start(dir, c)
	if err != nil {
		return err
	}
	exit, err := p.Wait(ctx, nil)
	switch {
	case err != nil:
		return err
	case exit.TimedOut:
		return fmt.Errorf("it was ended after %s", returnerTime)
	case exit.Code != 0:
		return fmt.Errorf("exit status %d", exit.Code)
	default:
		return nil
	}
}
