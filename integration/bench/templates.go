package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/brine/brine/bus"
)

const dataDocuments = 100

// benchTemplates measures only the master's CPU time, as the swarm's agents would each have a machine of their own.
// All agents write one path here, so the template gives them the same text.
func benchTemplates(b *bench) {
	f := b.newFleet()
	f.addSwarms(*largeFleet, f.address)
	var documents []bus.DocumentSource
	for i := range dataDocuments {
		// Every document tests a grain. Each minion matches the first, and one of the others.
		target := fmt.Sprintf("G@id:*%02d", i)
		if i == 0 {
			target = "G@kernel:*"
		}
		var source bus.DocumentSource
		source.Text = fmt.Sprintf("{kind: data, name: d%d, tgt: '%s', values: {app: {name: shop, v%[1]d: %[3]s}}}",
			i, target, strings.Repeat("x", 200))
		documents = append(documents, source)
	}
	must(f.client.ApplyCatalog(context.Background(), bus.CatalogRequest{Documents: documents}))

	template := filepath.Join(f.dir, "app.conf.j2")
	runs := 0
	costOf := func(args ...string) sample {
		before := f.master().cpu()
		s := f.run(append([]string{"-b", strconv.Itoa(window), "*"}, args...)...)
		return sample{s.wall, f.master().cpu() - before}
	}
	got := alternate(func() sample {
		runs++ // A new text each time is in no minion's cache.
		text := fmt.Sprintf("{# %d #}%s", runs, strings.Repeat("name {{ data.app.name }};\n", 100))
		check(os.WriteFile(template, []byte(text), 0o600))
		return costOf("file.managed", filepath.Join(f.dir, "app.conf"), "source="+template, "template=jinja")
	}, func() sample {
		return costOf("cmd.run", "true")
	})
	report(fmt.Sprintf("A template on %d, with %d data documents: the master's CPU", *largeFleet, dataDocuments),
		round(got[0].cpu).String(), "`cmd.run true`: "+round(got[1].cpu).String(),
		float64(got[0].cpu)/float64(got[1].cpu), 2)
}
