package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/brine/brine/bus"
)

func TestStockNATSCommandSubmitsABatchAndSeesItsEvents(t *testing.T) {
	t.Parallel()
	program := tool(t, "nats")
	f := newFleet(t, "a", "b")
	must(t, os.MkdirAll(f.path(".config", "nats", "context"), 0o700))
	f.write(filepath.Join(".config", "nats", "context", "brine.json"), f.brine("context").expect(0))
	nats := func(args ...string) *process {
		cmd := exec.Command(program, append([]string{"--context", "brine", "--timeout", patience.String()}, args...)...)
		cmd.Env = environment(f.dir)
		return start(t, cmd)
	}

	// It does not say when it has subscribed, so batches are submitted until it has seen one whole.
	sub := nats("sub", "--raw", "brine.event.admin.batch.>")
	var jids []string
	eventually(t, "a batch's start and done are seen", func() bool {
		for _, jid := range jids {
			out := sub.stdout.String()
			if strings.Contains(out, `"tag":"salt/batch/`+jid+`/start"`) &&
				strings.Contains(out, `"tag":"salt/batch/`+jid+`/done"`) {
				return true
			}
		}
		const spec = `{"tgt": "*", "fun": "test.ping", "batch": 1}`
		reply := parse[bus.RunReply](t, nats("request", "--raw", "brine.api.admin.run", spec).expect(0))
		jids = append(jids, reply.JID)
		if strings.Join(reply.Minions, " ") != "a b" {
			t.Fatalf("the reply is %+v", reply)
		}
		return false
	})
	if out := nats("micro", "info", "brine").expect(0); !strings.Contains(out, "brine.api.*.run") {
		t.Errorf("the service is described as:\n%s", out)
	}
}
