package client

import "testing"

func TestAKeyThatTheLeaderDoesNotKnowAsksForAnUpgrade(t *testing.T) {
	const (
		unknown = `request:1: workflow.steps.one: unknown key "exclude"; `
		other   = `request:1: batch: "x" is not a size`
	)
	got := adviseUpgrade(unknown + `the nearest known key is "exclusive"` + "\n" + other)
	if want := unknown + "the leader is too old for it, so upgrade brine-master\n" + other; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
