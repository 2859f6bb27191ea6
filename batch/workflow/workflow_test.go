package workflow

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"strings"
	"testing"
)

func load(files ...string) (*Workflow, error) {
	return Load("f0", func(path string) ([]byte, error) {
		for i, text := range files {
			if path == fmt.Sprint("f", i) {
				return []byte(text), nil
			}
		}
		return nil, &fs.PathError{Op: "open", Path: path, Err: fs.ErrNotExist}
	}, nil)
}

const ping = "tgt: a, fun: test.ping"

func TestEveryFaultIsNamedWithItsFileAndLine(t *testing.T) {
	_, err := load(`inputs: {version: null}
steps:
  a: {`+ping+`, needs: [c]}
  b: {`+ping+`, needs: [a, bb]}
  c: {`+ping+`, needs: [b], tgtt: x}
  d: {tgt: a, fun: test.echo, arg: ['${{ inputs.release }} ${{ steps.a.return }}']}
  e: {tgt: a, fun: cmd.run, arg: ['echo ${{ inputs.version }}']}
  f: {workflow: f1, with: {colour: red}}
  g: {workflow: nowhere}
  h: {`+ping+`, undo: {tgt: b, fun: test.ping}}
  i:
`, `inputs: {size: null}
steps:
  again: {workflow: f0}
  lost: {fun: test.ping}
`)
	want := []string{
		"f1:3: steps.again.workflow: the file includes itself: f0 -> f1 -> f0",
		"f1:4: steps.lost.tgt: the target is empty",
		`f0:5: steps.c: unknown key "tgtt"; the nearest known key is "tgt"`,
		"f0:9: steps.g.workflow: open nowhere",
		"f0:3: steps.a.needs: the steps need each other in a cycle: a -> c -> b -> a",
		`f0:4: steps.b.needs[1]: there is no step "bb"; the nearest is "b"`,
		`f0:6: steps.d.arg[0]: there is no input "release"; the nearest is "version"`,
		"f0:6: steps.d.arg[0]: step a is not needed first",
		"f0:7: steps.e.arg[0]: a reference must not stand in shell text, where its value would run; " +
			"pass it through env",
		`f0:8: steps.f.with: there is no input "colour"`,
		"f0:8: steps.f.with.size: it is required",
		"f0:10: steps.h.undo: it runs where the step has run",
		"f0:11: steps.i: it is blank",
	}
	got := strings.Split(fmt.Sprint(err), "\n")
	for i := range max(len(got), len(want)) {
		if i >= min(len(got), len(want)) || !strings.HasPrefix(got[i], want[i]) {
			t.Fatalf("fault %d is not as expected in\n%v", i+1, err)
		}
	}
}

func TestFaultWithNoLineNamesItsFile(t *testing.T) {
	const fault = ": steps: there are none; add some, each under its name"
	for file, files := range map[string][]string{"f0": {""}, "f1": {"steps: {a: {workflow: f1}}", "name: inner"}} {
		if _, err := load(files...); fmt.Sprint(err) != file+fault {
			t.Errorf("%q gives %v", files, err)
		}
	}
}

func TestReferenceIsRefusedWhereItsValueWouldBeMoreThanData(t *testing.T) {
	for _, call := range []string{
		"fun: cmd.run, arg: [REF]",
		"fun: cmd.run, words: [REF]",
		"fun: cmd.run_all, kwarg: {cmd: REF}",
		"fun: cmd.shell, kwarg: {cmd: [REF]}",
		"fun: cmd.run, arg: [x], kwarg: {env: REF}",
		"fun: cmd.run, arg: [x], kwarg: {env: {REF: x}}",
		"fun: cmd.run, arg: [x], kwarg: {shell: REF}",
		"fun: cmd.script, arg: [REF]",
		"fun: cmd.script, arg: [x], kwarg: {args: REF}",
		"fun: test.ping, onlyif: REF",
		"fun: test.ping, unless: REF",
		"fun: test.echo, words: [REF]",
		"fun: REF",
		"fun: test.ping, run_on: REF",
		"fun: test.ping, locks: [REF]",
		"fun: test.ping, undo: {fun: cmd.run, arg: [REF]}",
		"calls: [{fun: cmd.run, arg: [REF]}]",
		"fun: test.ping, on_failure: [{fun: cmd.run, arg: [REF]}]",
	} {
		text := "steps: {a: {" + ping + "}, b: {needs: a, tgt: a, " + call + "}}"
		if _, err := load(strings.ReplaceAll(text, "REF", "'${{ steps.a.return }}'")); err == nil {
			t.Errorf("%s is taken", call)
		}
		if _, err := load(strings.NewReplacer("env: REF", "env: {}", "REF", "x").Replace(text)); err != nil {
			t.Errorf("%s is refused without its reference: %v", call, err)
		}
	}
	_, err := load("steps: {a: {" + ping + "}, b: {needs: a, tgt: '${{ steps.a.return }}', fun: test.ping}}")
	if !strings.Contains(fmt.Sprint(err), "tgt_type: list") {
		t.Errorf("a return as a glob gives %v", err)
	}
}

func TestValuesKeepTheirTypeAndAreExpandedOnce(t *testing.T) {
	w, err := load(`inputs: {text: null, list: null, map: null}
steps:
  a:
    tgt: ${{ inputs.list }}
    tgt_type: list
    calls:
      - fun: test.arg
        arg:
          - '${{inputs.list}}'
          - 'is ${{ inputs.map }}'
          - '${{ inputs.map.web.1 }}'
          - '${{ inputs.text }}!'
          - '$${{ inputs.text }}'
      - {fun: cmd.run, kwarg: {cmd: 'echo $${{', env: {L: '${{ inputs.list }}'}}}
`)
	if err != nil {
		t.Fatal(err)
	}
	values := map[string]any{
		"text": "${{ inputs.list }} $${{",
		"list": []any{"a", "b"},
		"map":  map[string]any{"web.1": 7},
	}
	before, _ := json.Marshal(w)
	s, err := w.Steps["a"].Resolve(func(ref Reference) (any, error) { return values[ref.Input], nil })
	got, _ := json.Marshal([]any{s.Target, s.Calls[0].Arg, s.Calls[1].Kwarg})
	const want = `[["a","b"],[["a","b"],"is {\"web.1\":7}",7,"${{ inputs.list }} $${{!","${{ inputs.text }}"],` +
		`{"cmd":"echo ${{","env":{"L":"[\"a\",\"b\"]"}}]`
	if after, _ := json.Marshal(w); err != nil || string(got) != want || string(after) != string(before) {
		t.Errorf("it resolves to %s (%v), and leaves %s", got, err, after)
	}
	values["text"] = strings.Repeat("x", 1<<20)
	_, err = w.Steps["a"].Resolve(func(ref Reference) (any, error) { return values[ref.Input], nil })
	if !strings.Contains(fmt.Sprint(err), "KiB") {
		t.Errorf("a huge value gives %.200v", err)
	}
}

func TestLimits(t *testing.T) {
	steps := func(n int, step string) string {
		var text strings.Builder
		for i := range n {
			fmt.Fprintf(&text, "  s%d: {%s}\n", i, step)
		}
		return "steps:\n" + text.String()
	}
	chain := func(depth, width int) (files []string) {
		for i := 1; i < depth; i++ {
			files = append(files, steps(width, fmt.Sprint("workflow: f", i)))
		}
		return append(files, steps(width, ping))
	}
	longReference := "'${{ inputs.v" + strings.Repeat(".b", 1000) + " }}'"
	bomb := "inputs:\n  a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("  a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	for want, files := range map[string][]string{
		"<nil>":                   chain(maxDepth, 2),
		"nested more than 5 deep": chain(maxDepth+1, 1),
		"more than 2000 steps":    chain(maxDepth, 100),
		"f0:1: steps: there are":  {steps(maxSteps+1, ping)},
		"is not a reference":      {"inputs: {v: 1}\n" + steps(1, ping+", arg: "+longReference)},
		"larger than 16 KiB":      {steps(1, ping+", undo: {fun: test.echo, arg: "+strings.Repeat("x", maxUndo)+"}")},
		"expands to more than":    {bomb + steps(1, ping)},
	} {
		if _, err := load(files...); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("want %q, got %.300v", want, err)
		}
	}
}
