package core

import (
	"testing"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
)

func TestOnlyACallThatNeedsANewerMinionHasANewerVersion(t *testing.T) {
	for text, want := range map[string]int{
		"{fun: cmd.run, words: [ls, cwd=/]}":                                    1,
		"{fun: cmd.run, words: [umask=077]}":                                    1,
		"{fun: cmd.run, words: [ls, umask=077]}":                                2,
		"{fun: cmd.run, words: [ls, umask=077], onlyif: 'true'}":                1, // That is the guard's dispatch.
		"{fun: cmd.run, words: [ls, umask=077], module_executors: [salt_call]}": 1,
		"{fun: cmd.script, words: [a.sh, group=web]}":                           2,
		"{fun: pkg.upgrade, kwarg: {security: true}}":                           2,
		"{fun: pkg.hold, arg: [vim]}":                                           1,
	} {
		var spec batch.Spec
		if err := document.Decode("", []byte(text), &spec); err != nil {
			t.Fatal(err)
		}
		b := newBench(t, roomy(), unpinged(spec, "a"))
		if len(b.orders) != 1 || b.orders[0].V != want {
			t.Errorf("%s is sent as %+v, want version %d", text, b.orders, want)
		}
	}
}

func TestAScriptsWordInAPlanOfTheFirstReleaseIsNoKeyword(t *testing.T) {
	job := unpinged(batch.Spec{Call: batch.Call{Fun: "cmd.script"}}, "a")
	job.Plan.Calls[0].Words = []string{"a.sh", "group=web"}
	if b := newBench(t, roomy(), job); b.orders[0].V != bus.Version {
		t.Errorf("it is sent in version %d", b.orders[0].V)
	}
}
