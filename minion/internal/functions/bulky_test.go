package functions

import (
	"bytes"
	"strings"
	"testing"

	"github.com/brine/brine/bus"
)

func TestABulkyReturnIsWrittenAsItIsEncoded(t *testing.T) {
	text := strings.Repeat("\x00é<\"\"\xff\n", bus.ChunkSize/4)
	for i, value := range []any{
		text,
		commandResult{PID: 7, Stdout: text, Cut: []bus.Cut{{Stream: "stdout", Cause: bus.CutAtLimit}}},
		commandResult{Retcode: 1, Stderr: text},
	} {
		var got bytes.Buffer
		err := Result{Return: value}.Bulky()(&got)
		want, _ := bus.Encode(value)
		if err != nil || !bytes.Equal(got.Bytes(), want) {
			t.Errorf("value %d differs: %v", i, err)
		}
	}
}
