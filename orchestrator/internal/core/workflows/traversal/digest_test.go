package traversal

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/batch/workflow"
)

const everyField = `
tgt: 'G@role|web'
tgt_type: compound
delimiter: '|'
calls:
  - {fun: cmd.run, arg: ['a <b> & "c"', 1.50, null, {z: 1, a: [true]}], kwarg: {cwd: /, é: ü}, name: first}
  - {fun: cmd.run, words: ['true'], onlyif: a, unless: b, deadline: 90s, run_on: lb}
  - {fun: http.query, until: {timeout: 2m, interval: 500ms, stable: 10s}}
deadline: 1h
on_failure: [{fun: test.ping}]
files: {a.sh: 0a1b}
ret: [log]
secrets: [TOKEN]
secret_values: {TOKEN: x}
stream: true
batch: 25%
batch_mode: waves
batch_delay: 3s
batch_optional: true
subset: 4
order: random
max_per: {rack: 1, site: 2}
group_by: site
canary: [1, 10%]
approve: true
max_failures: 2
max_down: 5%
hold_failed: true
wait_for_down: 1m
batch_presence_ping_timeout: 7s
timeout: 8s
gather_job_timeout: 9s
batch_safe_limit: 100
batch_safe_size: 8
module_executors: [splay, sudo]
executor_opts: {splaytime: 30s, sudo_user: app}
metadata: {ticket: 7}
request_id: r
`

const nested = `
workflow: inner.yaml
with: {version: 2}
definition:
  name: inner
  inputs: {version: null, port: 80}
  priority: 3
  locks: [db]
  rollback_on_failure: true
  steps:
    a: {tgt: a, fun: test.ping, priority: 0, locks: ['x:shared'], exclusive: true, not_before: 1h, not_after: 2h}
    b: {tgt: [b, c], tgt_type: list, fun: test.ping, needs: [a], undo: {fun: test.ping, priority: 4, batch: 2}}
    c:
      nodes:
        {label: x, count: 2, labels: {y: 1}, provider: p, priority: 1, relative_priority: 2, reuse: false, wait: 1m}
      hold: true
      fun: test.ping
    d: {workflow: deeper.yaml, with: {n: 1}, definition: {steps: {e: {tgt: e, fun: test.ping}}}}
`

// These hashes are in the journals of released masters. If one changes, an upgrade runs converged workflows again.
func TestAStepKeepsItsVersion(t *testing.T) {
	for _, sample := range []struct{ step, digest, target string }{
		{"{tgt: 'web*', fun: test.ping}", "6b8e174160cfedfd96af00b2", "27a4e74d1edfd39455e8495b"},
		{"{tgt: 'web*', tgt_type: glob, fun: test.ping}", "81fb7158944d426cbecd3353", "27a4e74d1edfd39455e8495b"},
		{
			"{tgt: 'web*', fun: test.ping, priority: 1, locks: [a], needs: [b], undo: {fun: test.ping}}",
			"6b8e174160cfedfd96af00b2", "27a4e74d1edfd39455e8495b",
		},
		{
			"{tgt: [a, b], tgt_type: list, fun: cmd.run, arg: [uptime], batch: 2}",
			"58176edb77e8feb6e3b1b8f5", "d4072c9788c987739101d1bc",
		},
		{
			"{nodes: {label: small, count: 2, provider: east, wait: 1m}, hold: true, fun: test.ping}",
			"5a9b6d3d8208dabfb904c70c", "4d584bd3e55fc74d39ae52e8",
		},
		{
			"{tgt: 'web*', limit: [web1], exclude: [web2], slot_deadline: 5m, fun: test.ping}",
			"cee18e2ba6bc0ace64a5fa57", "ea1484898c5f0eab95f39432",
		},
		{everyField, "b32321f27824aaed7570854e", "ed41f7db7c079c6cc7be9afc"},
		{nested, "55a899e79c4d64853b519249", "4d584bd3e55fc74d39ae52e8"},
	} {
		var step workflow.Step
		if err := document.Decode("", []byte(sample.step), &step); err != nil {
			t.Fatal(err)
		}
		digest := digestOf(step)
		target := versionOf(step).Target
		if digest != sample.digest || target != sample.target {
			t.Errorf("%.60q has the version %s and the target %s", sample.step, digest, target)
		}
	}
}

// A field that its form lacks would change what a step does, and the step would still count as applied.
func TestTheFormHasEveryFieldOfAStep(t *testing.T) {
	step := keysOf(reflect.TypeFor[workflow.Step](), "", nil)
	form := keysOf(reflect.TypeFor[stepForm](), "", nil)
	for _, key := range step {
		if !slices.Contains(form, key) {
			t.Errorf("%s is missing; add it at the end of its form in digest.go", key)
		}
	}
	if !slices.Contains(step, "definition.steps") || !slices.Contains(step, "undo.calls.until.stable") {
		t.Errorf("only these keys were found: %v", step)
	}
}

// keysOf returns the paths of the JSON keys in a type. It does not go into a type that it is already within.
func keysOf(t reflect.Type, prefix string, within []reflect.Type) (keys []string) {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Map {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct || slices.Contains(within, t) {
		return nil
	}
	within = append(slices.Clone(within), t)
	for _, field := range reflect.VisibleFields(t) {
		if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); !field.Anonymous && field.IsExported() {
			keys = append(keys, prefix+key)
			keys = append(keys, keysOf(field.Type, prefix+key+".", within)...)
		}
	}
	return keys
}
