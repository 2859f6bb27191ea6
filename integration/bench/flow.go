package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// benchFlow runs workflows of one-minion steps on 100 swarm agents, through the CLI.
func benchFlow(b *bench) {
	f := b.newFleet()
	f.addSwarms(100, f.address)
	flow := func(steps, width int) func() sample {
		var text strings.Builder
		for i := range steps {
			needs := ""
			if i >= width {
				needs = fmt.Sprintf("needs: [s%d, s%d]", i-width, i/width*width-1)
			}
			fmt.Fprintf(&text, "  s%d: {tgt: s0-%03d, fun: test.echo, arg: [x], %s}\n", i, i%100+1, needs)
		}
		path := filepath.Join(f.dir, fmt.Sprintf("%d-%d.yaml", steps, width))
		check(os.WriteFile(path, []byte("steps:\n"+text.String()), 0o600))
		return func() sample {
			return measure(f.daemons, func() { finish(f.command("brine", "flow", "run", path)) }).per(steps)
		}
	}
	got := alternate(flow(1000, 1), flow(100, 1), flow(1000, 10), flow(100, 10))
	compare("Each of 1000 steps in a chain", got[0], got[1], "each of 100", 1.5)
	compare("Each of 1000 steps, ten side by side", got[2], got[3], "each of 100", 1.5)
}
