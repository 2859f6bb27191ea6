package functions

import (
	"testing"

	"github.com/brine/brine/batch"
)

// A keyword that the master does not know would reach the shell, which runs what follows its first space.
func TestTheMasterTakesNoKeywordForACommand(t *testing.T) {
	for _, p := range parametersOf(new(commandArgs)) {
		call, err := batch.Call{Fun: "cmd.run", Words: []string{p.name + "=echo touch FILE"}}.Normalized()
		if err == nil && call.Words[0] != "echo touch FILE" {
			t.Errorf("%s is missing from commandKeywords in package batch", p.name)
		}
	}
}
