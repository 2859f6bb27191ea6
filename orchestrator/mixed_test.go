package orchestrator

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/orchestrator/internal/datadir"
	"github.com/brine/brine/orchestrator/internal/journal"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A mixed is a real master, and a peer of which there are only heartbeats.
type mixed struct {
	*client.Client
	t     *testing.T
	store *nats.Conn
	stop  func()
	beats int
}

func startMixed(t *testing.T, dir string) *mixed {
	ctx, cancel := context.WithCancel(t.Context())
	ready, ended := make(chan bus.Profile, 1), make(chan error, 1)
	cfg := Config{DataDir: dir, Listen: "127.0.0.1:0", Ready: func(p bus.Profile) { ready <- p }}
	go func() { ended <- Run(ctx, cfg) }()
	var profile bus.Profile
	select {
	case profile = <-ready:
	case err := <-ended:
		t.Fatal(err)
	}
	_, secret, err := datadir.ReadSecret(dir)
	must(t, err)
	m := &mixed{t: t}
	m.store, err = secret.DialStore(ctx, profile.Masters)
	must(t, err)
	m.Client, err = client.Dial(ctx, profile)
	must(t, err)
	m.stop = sync.OnceFunc(func() {
		m.Close()
		m.store.Close()
		cancel()
		must(t, <-ended)
	})
	t.Cleanup(m.stop)
	return m
}

// hear returns once the master has heard its peer say some more fields than the first release does.
func (m *mixed) hear(more string) {
	m.beats++
	url := fmt.Sprint("beat", m.beats)
	must(m.t, m.store.Publish("masters.heartbeat", fmt.Appendf(nil, `{"name": "peer", "url": %q %s}`, url, more)))
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		status, err := m.Status(m.t.Context())
		must(m.t, err)
		if slices.ContainsFunc(status.Masters, func(peer bus.Master) bool { return peer.URL == url }) {
			return
		}
	}
	m.t.Fatal("the peer was not heard")
}

// expectFormat looks at what the first release does before it leads, which it then does only if that is "1".
func (m *mixed) expectFormat(want string) {
	m.t.Helper()
	js, err := jetstream.New(m.store)
	must(m.t, err)
	stream, err := js.Stream(m.t.Context(), journal.Stream)
	must(m.t, err)
	leader, err := stream.GetLastMsgForSubject(m.t.Context(), "journal.leader")
	must(m.t, err)
	if got := leader.Header.Get("Brine-Format"); got != want {
		m.t.Errorf("the journal is in format %s, want %s", got, want)
	}
}

// submit has a batch or a workflow's request planned and run, and returns both errors.
func (m *mixed) submit(text string) (planned, run error) {
	ctx := m.t.Context()
	if !strings.Contains(text, "workflow:") {
		var spec batch.Spec
		must(m.t, document.Decode("", []byte("{tgt: a, tgt_type: list, "+text+"}"), &spec))
		_, planned = m.Plan(ctx, spec)
		_, run = m.Submit(ctx, spec)
		return planned, run
	}
	var request bus.FlowRequest
	must(m.t, document.Decode("", []byte("{"+text+"}"), &request))
	_, planned = m.PlanFlow(ctx, bus.OpRun, request)
	_, run = m.SubmitFlow(ctx, bus.OpRun, request)
	return planned, run
}

func (m *mixed) expectTaken(text string) {
	m.t.Helper()
	if planned, run := m.submit(text); planned != nil || run != nil {
		m.t.Errorf("%s: got %v and %v", text, planned, run)
	}
}

func oneStep(fields string) string { return "workflow: {steps: {one: {" + fields + "}}}" }

const (
	pingA        = "tgt: a, tgt_type: list, fun: test.ping"
	withDeadline = "fun: test.ping, slot_deadline: 1m"
)

func TestWhatAnOlderMasterWouldMisreadWaitsForItsUpgrade(t *testing.T) {
	t.Parallel()
	m := startMixed(t, t.TempDir())
	m.hear("")
	misread := []string{
		withDeadline,
		"limit: [a], " + oneStep(pingA),
		"exclude: [b], " + oneStep(pingA),
		oneStep(pingA + ", limit: [a]"),
		oneStep(pingA + ", slot_deadline: 1m"),
		oneStep(pingA + ", canary_cover: [os]"),
		oneStep(pingA + ", undo: {" + withDeadline + "}"),
		oneStep("definition: {steps: {inner: {" + pingA + ", exclude: [b]}}}"),
		oneStep("tgt: 'a[1-2]', tgt_type: range, fun: test.ping"),
		"workflow: {inputs: {on: 'R@a[1-2]'}, " +
			"steps: {one: {tgt: '${{ inputs.on }}', tgt_type: compound, fun: test.ping}}}",
		oneStep("tgt: a, fun: cmd.run, words: [cmd=true]"),
	}
	for _, text := range misread {
		planned, run := m.submit(text)
		for _, err := range []error{planned, run} {
			if err == nil || !strings.Contains(err.Error(), "brine-master is older on peer; upgrade") {
				t.Errorf("%s: got %v", text, err)
			}
		}
	}
	m.expectTaken("fun: test.ping, limit: [a], exclude: [b]")
	m.expectTaken("fun: cmd.run, words: [cmd=true]")
	m.expectTaken(oneStep("tgt: a, tgt_type: list, fun: cmd.run, words: ['true', cwd=/], " +
		"undo: {fun: cmd.run, arg: ['true']}"))
	m.hear(`, "format": 2`)
	m.expectFormat("1")
	for _, text := range misread {
		m.expectTaken(text)
	}
	m.expectFormat("2")
}

func TestFormatOutlastsARestartAndABackup(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	restored := func() *mixed {
		file, other := filepath.Join(t.TempDir(), "backup.gz"), t.TempDir()
		must(t, Backup(t.Context(), file, dir))
		must(t, Restore(file, other))
		return startMixed(t, other)
	}
	m := startMixed(t, dir)
	restored().expectFormat("1")
	m.expectTaken(withDeadline)
	restored().expectFormat("2")
	m.stop()

	m = startMixed(t, dir)
	m.expectFormat("2")
	m.hear("") // It can no longer lead, so it holds nothing up.
	m.expectTaken(withDeadline)
}
