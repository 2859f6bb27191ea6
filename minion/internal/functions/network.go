package functions

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/brine/brine/batch"
)

func init() {
	define("network.connect", InAgent,
		"Open a TCP connection, and return result and comment. If it cannot be opened, the call fails.",
		connect)
}

type connectArgs struct {
	Host    string         `arg:"host,required"`
	Port    string         `arg:"port,required"`
	Timeout batch.Duration `arg:"timeout,keyword"`
}

type connectResult struct {
	Result  bool   `json:"result"`
	Comment string `json:"comment"`
}

func connect(ctx context.Context, env Env, args connectArgs) (Result, error) {
	args.Host = env.withTarget(args.Host)
	bounded, done := env.bounded(ctx, cmp.Or(time.Duration(args.Timeout), 5*time.Second))
	defer done()
	conn, err := new(net.Dialer).DialContext(bounded, "tcp", net.JoinHostPort(args.Host, args.Port))
	if err != nil {
		cause := cmp.Or(context.Cause(bounded), err)
		comment := fmt.Sprintf("Unable to connect to %s on tcp port %s: %v", args.Host, args.Port, cause)
		return Result{Return: connectResult{Comment: comment}, Retcode: 1}, ctx.Err()
	}
	address, _, _ := net.SplitHostPort(conn.RemoteAddr().String())
	_ = conn.Close()
	comment := fmt.Sprintf("Successfully connected to %s (%s) on tcp port %s", args.Host, address, args.Port)
	return ok(connectResult{true, comment})
}

// withTarget lets an address name the target, for a check that another minion makes of it. An id needs no escaping.
func (env Env) withTarget(address string) string {
	return strings.NewReplacer("$BRINE_TARGET_ID", env.Target, "${BRINE_TARGET_ID}", env.Target).Replace(address)
}
