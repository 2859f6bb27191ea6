package process

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestTailHoldsAnUnfinishedLineOnlyForAWhile(t *testing.T) {
	tail := Tail{path: filepath.Join(t.TempDir(), "stdout")}
	now := time.Unix(0, 0)
	written := ""
	for i, step := range []struct {
		after       time.Duration
		write, want string
	}{
		{0, "one\n..", "one\n"},
		{0, ".", ""},
		{holdTime - 1, ".\xc3", ""},
		{1, "", "...."},
		{holdTime, "\xa9", ""},
		{0, " done\n", "é done\n"},
	} {
		now = now.Add(step.after)
		written += step.write
		if err := os.WriteFile(tail.path, []byte(written), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, _ := tail.Next(now, 100, false); string(got) != step.want {
			t.Errorf("step %d gives %q, and not %q", i, got, step.want)
		}
	}
}
