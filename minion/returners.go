package minion

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"syscall"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/minion/internal/functions"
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
}

func (a *agent) checkReturners(d *bus.Dispatch) error {
	for _, name := range d.Returners {
		if functions.Executable(a.cfg.ReturnersDir, name) == "" {
			return fmt.Errorf("this minion has no returner %.80q; put a program of that name in its returners_dir", name)
		}
	}
	return nil
}

// callReturners runs each at most once, after the result is safe in the ledger. A failure is only logged.
func (a *agent) callReturners(ctx context.Context, x *execution, result *bus.Result) {
	d := x.dispatch
	if d == nil || result == nil || len(d.Returners) == 0 {
		return
	}
	input, _ := bus.Encode(returned{ // All of it has been JSON before.
		a.cfg.ID, cmp.Or(x.id.Target, a.cfg.ID), x.id.JID, d.Fun, d.Shown(), result.Return, result.Retcode, result.Retcode == 0,
	})
	for _, name := range d.Returners {
		bounded, done := context.WithTimeout(ctx, returnerTime)
		cmd := exec.CommandContext(bounded, functions.Executable(a.cfg.ReturnersDir, name))
		cmd.Env, cmd.Stdin, cmd.WaitDelay = functions.Pairs(functions.Environment()), bytes.NewReader(append(input, '\n')), time.Second
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
		if err := cmd.Run(); err != nil {
			a.log.Warn().Err(err).Str("jid", x.id.JID).Str("returner", name).Msg("a returner failed")
		}
		done()
	}
}
