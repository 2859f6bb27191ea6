package catalog

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/effects"
)

func sourcesOf(text string) (sources []bus.DocumentSource) {
	for _, part := range document.Split(text) {
		content := bus.DocumentContent{Text: part.Text}
		sources = append(sources, bus.DocumentSource{File: "f", Line: part.Line, DocumentContent: content})
	}
	return sources
}

func newCatalog(config Config) *Catalog {
	return New(config, nil, new(effects.Turn), effects.Outdated{})
}

func apply(c *Catalog, text string) error {
	change, err := c.Current().Apply(Author{At: time.Now()}, sourcesOf(text), false)
	if err != nil {
		return err
	}
	return c.Commit(change)
}

const ping = "{kind: runbook, name: ping, job: {tgt: a, fun: test.ping}}\n---\n"

func TestFaultsOfEachKind(t *testing.T) {
	const trigger, notifier = "kind: trigger, name: t, runbook: ping, ", "kind: notifier, name: n, when: audit, "
	for text, want := range map[string]string{
		"name: x":                                             `kind: "" is not a kind`,
		"kind: nodegroup, name: a/b, tgt: x":                  "name: \"a/b\" is not a name",
		"kind: nodegroup, name: n, tgt: N@n":                  "includes itself",
		"kind: provider, name: p, labels: {}":                 "labels: there are none",
		"kind: schedule, name: s, every: 1m":                  "runbook: it is missing",
		trigger + "when: minion.event":                        "tag: minion.event needs one",
		trigger + "when: [webhook, job.ended]":                "goes with no other",
		trigger + "when: webhook, gather: 1s":                 "gather: each request",
		trigger + "when: job.ended, of: pong":                 "of: there is no runbook, schedule or trigger",
		trigger + "when: webhook, with: {a: 1}":               "with.a: the runbook has no such input",
		trigger + "when: minion.booted, tgt: ":                "tgt: it is blank",
		trigger + "when: job.ended, of: ping, status: failed": "write success, error or canceled",
		notifier + "url: 'file:///etc/passwd'":                "url: this is not a URL",
		notifier + "format: slack":                            "give either url or url_secret",
	} {
		err := apply(newCatalog(Config{}), ping+"{"+text+"}")
		if err == nil || !strings.HasPrefix(err.Error(), "f:3: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %s", text, err, want)
		}
	}
}

func TestChangeThatAnotherHasOvertakenIsNotStored(t *testing.T) {
	c := newCatalog(Config{})
	if err := apply(c, ping); err != nil {
		t.Fatal(err)
	}
	deletion, err := c.Current().Delete(Author{}, bus.DocumentName{Kind: KindRunbook, Name: "ping"})
	err = errors.Join(err, apply(c, "{kind: schedule, name: s, every: 1m, runbook: ping}"))
	if err != nil || !errors.Is(c.Commit(deletion), ErrStale) {
		t.Errorf("the runbook of a schedule may be deleted (%v)", err)
	}
}

func TestNodegroupThatTheConfigNeedsStays(t *testing.T) {
	c := newCatalog(Config{Nodegroups: map[string][]string{"all": {"N@web", "or", "db*"}}})
	if err := apply(c, "{kind: nodegroup, name: web, tgt: web*}"); err != nil {
		t.Fatal(err)
	}
	_, err := c.Current().Delete(Author{}, bus.DocumentName{Kind: KindNodegroup, Name: "web"})
	if err == nil || !strings.Contains(err.Error(), "the nodegroup all of the master's config would break") {
		t.Errorf("got %v", err)
	}
}

func TestHistoryIsBounded(t *testing.T) {
	c := newCatalog(Config{})
	padding := strings.Repeat("x", 200<<10)
	for version := range 30 {
		var text strings.Builder
		for name := range 5 {
			fmt.Fprintf(&text, "---\n# %d %s\n{kind: nodegroup, name: n%d, tgt: a}\n", version, padding, name)
		}
		if err := apply(c, text.String()+"---\n"+fmt.Sprintf("# %d\n", version)+ping); err != nil {
			t.Fatal(err)
		}
	}
	view := c.Current()
	old := sizeOf(slices.Values(view.allVersions())) - sizeOf(view.All(""))
	version := view.Get(KindRunbook, "ping").Version
	if version != 30 || old > maxHistoryBytes || old < maxHistoryBytes/2 {
		t.Errorf("at version %d the history has %d bytes", version, old)
	}
}

// What an apply has taken must be readable at every recovery.
func FuzzAppliedDocumentsAreReadAgain(f *testing.F) {
	f.Add(ping + "{kind: schedule, name: s, cron: '* * * * *', runbook: ping}")
	f.Add("{kind: runbook, name: r, inputs: {a: {}}, job: {steps: {s: {workflow: w}, t: null}}}")
	f.Add(ping + "{kind: trigger, name: t, when: minion.event, tag: a, runbook: ping}")
	f.Add("{kind: provider, name: p, labels: {a: {tgt: b}}}")
	f.Add("{kind: notifier, name: n, when: audit, url: 'http://a'}")
	f.Fuzz(func(t *testing.T, text string) {
		c := newCatalog(Config{})
		_ = apply(c, text) // Most are refused.
		for d := range c.Current().All("") {
			stored := &Document{Document: d.Document}
			if stored.reread(); stored.body == nil {
				t.Errorf("%q cannot be read again", d.Text)
			}
		}
	})
}
