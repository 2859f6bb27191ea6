package integration

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

func TestMetrics(t *testing.T) {
	t.Parallel()
	f, address := emptyFleet(t), freeAddress()
	f.startMaster(append(f.provide(), "--auto-accept", "--http", address)...)
	f.startMinions("test1", "test2", "gone")
	f.killMinion("gone")
	failed := f.run("*", "cmd.run", `[ "$BRINE_MINION_ID" = test1 ]`).record(1)
	f.brine("nodes", "request", "--label", "tester").expect(0)
	f.run("--lock", "x", "-b", "1", "test*", "cmd.run", f.marked(f.held()))
	f.awaitMarks(1, 0)
	f.brine("run", "--async", "--lock", "x", "test1", "test.ping").expect(0)
	f.apply(pingAll+`
{kind: schedule, name: rare, every: 3650d, runbook: ping}
---
{kind: trigger, name: hook, when: webhook, runbook: ping}
---
{kind: notifier, name: ops, when: key.pending, url: 'http://%s'}`, freeAddress())
	_, metrics := get(t, "http://"+address+"/metrics")
	const samples = `
		schedules=1 schedules_missed=0 trigger_stopped{trigger="hook"}=0 notifications_waiting{notifier="ops"}=0
		leader=1 terms_total=1 masters_up=1 minions=3 minions_up=2 minion_connections_total=3 slots=1 slots_taken=1
		jobs{status="running"}=1 jobs{status="waiting"}=1 jobs{status="paused"}=0 queue_wait_seconds_count=2
		jobs_ended_total{kind="batch",status="error"}=1
		outcomes_total{outcome="ok"}=1 outcomes_total{outcome="failed"}=1 outcomes_total{outcome="down"}=1
		provider_instances{provider="rack"}=1 provider_instances{provider="east"}=0
		lent_instances{provider="rack",user="admin"}=1
		node_requests_total{label="tester",provider="rack",state="fulfilled"}=1`
	for want := range strings.FieldsSeq(samples) {
		i := strings.LastIndex(want, "=")
		if !strings.Contains(metrics, "\nbrine_"+want[:i]+" "+want[i+1:]+"\n") {
			t.Errorf("it lacks %s", want)
		}
	}
	timesWrites := regexp.MustCompile(`\nbrine_journal_write_seconds_count [1-9]`).MatchString(metrics)
	if !timesWrites || strings.Contains(metrics, "test1") || strings.Contains(metrics, failed.JID) {
		t.Errorf("the metrics are\n%s", metrics)
	}
	const rules = "../packaging/alerts.yaml"
	alerts, err := os.ReadFile(rules)
	must(t, err)
	for _, name := range regexp.MustCompile(`brine_\w+`).FindAllString(string(alerts), -1) {
		if !regexp.MustCompile(`\n` + name + `\b`).MatchString(metrics) {
			t.Errorf("an alert uses %s, which is no metric", name)
		}
	}
	f.release("all")
	t.Run("promtool", func(t *testing.T) {
		for _, args := range [][]string{{"check", "metrics"}, {"check", "rules", rules}} {
			check := exec.Command(tool(t, "promtool"), args...)
			check.Stdin = strings.NewReader(metrics)
			if out, err := check.CombinedOutput(); err != nil {
				t.Errorf("%v: %v: %s", args, err, out)
			}
		}
	})
}

func TestMasterIsReadyOnlyWithALeader(t *testing.T) {
	t.Parallel()
	c := emptyFleet(t).asCluster()
	address := freeAddress()
	start(t, c.command("brine-master", "keygen", "cluster.pem")).expect(0)
	c.startMember("master", "--http", address)
	healthy, _ := get(t, "http://"+address+"/healthz")
	_, metrics := get(t, "http://"+address+"/metrics")
	ready, why := get(t, "http://"+address+"/readyz")
	if healthy != 200 || ready != 503 || len(why) < 10 || !strings.Contains(metrics, "\nbrine_leader 0\n") {
		t.Errorf("alone, it answers %d, and %d for %q", healthy, ready, why)
	}
	c.startMember("second")
	c.startMember("third")
	eventually(t, "it is ready", func() bool {
		ready, _ := get(t, "http://"+address+"/readyz")
		return ready == 200
	})
}

// A traceCollector takes spans by OTLP.
type traceCollector struct {
	sync.Mutex
	spans []*otlp.Span
}

func (c *traceCollector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request collector.ExportTraceServiceRequest
	if body, err := io.ReadAll(r.Body); err != nil || proto.Unmarshal(body, &request) != nil {
		w.WriteHeader(http.StatusBadRequest)
	}
	c.Lock()
	defer c.Unlock()
	for _, resource := range request.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			c.spans = append(c.spans, scope.GetSpans()...)
		}
	}
}

// isChild reports whether a span has a parent, and is in its trace and within its time. A root's parent is nil.
func isChild(s, parent *otlp.Span) bool {
	if !bytes.Equal(s.GetParentSpanId(), parent.GetSpanId()) {
		return false
	}
	if parent == nil {
		return true
	}
	const rounding = 1e6 // A request's times are in milliseconds.
	return bytes.Equal(s.GetTraceId(), parent.GetTraceId()) &&
		s.GetStartTimeUnixNano()+rounding >= parent.GetStartTimeUnixNano() &&
		s.GetEndTimeUnixNano() <= parent.GetEndTimeUnixNano()
}

// tree shows the spans that are in the same trace as a parent, and within its time.
func (c *traceCollector) tree(parent *otlp.Span) string {
	var children []string
	for _, s := range c.spans {
		if isChild(s, parent) {
			children = append(children, s.GetName()+c.tree(s))
		}
	}
	slices.Sort(children)
	if children == nil {
		return ""
	}
	return " (" + strings.Join(children, ", ") + ")"
}

func TestTraceContinuesAcrossAFailover(t *testing.T) {
	t.Parallel()
	var got traceCollector
	server := httptest.NewServer(&got)
	t.Cleanup(server.Close)
	c := emptyFleet(t).asCluster()
	c.env = append(c.env, "OTEL_EXPORTER_OTLP_ENDPOINT="+server.URL, "OTEL_BSP_SCHEDULE_DELAY=20",
		"OTEL_RESOURCE_ATTRIBUTES=a=b,malformed")
	start(t, c.command("brine-master", "keygen", "cluster.pem")).expect(0)
	c.startAll(c.provide()...)
	c.startMinions("test1")
	run := c.flow("run", fmt.Sprintf("{name: app, steps: {s: {nodes: {label: tester}, "+
		"calls: [{fun: test.ping}, {fun: cmd.run, arg: [%q]}]}}}", c.marked(c.held())))
	c.awaitMarks(1, 0)
	collected := func(count int) func() bool {
		return func() bool {
			got.Lock()
			defer got.Unlock()
			return len(got.spans) >= count
		}
	}
	eventually(t, "the first leader has sent its spans", collected(4))
	leader := c.awaitLeader()
	c.masters[leader].kill()
	c.awaitLeader(leader)
	c.release("all")
	run.expect(0)
	eventually(t, "the second has sent the rest", collected(7))
	got.Lock()
	defer got.Unlock()
	const want = " (workflow app " +
		"(batch test.ping,cmd.run (call cmd.run, call test.ping, nodes tester=1, queue), queue))"
	if tree := got.tree(nil); tree != want {
		t.Errorf("the trace is%s", tree)
	}
}
