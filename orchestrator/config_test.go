package orchestrator

import (
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/batch/target"
)

func TestNodegroupStringIsSplitAtSpacesAndAListItemIsNot(t *testing.T) {
	for groups, fault := range map[string]string{
		"{g: G@os:Debian web*}":                 "join operands",
		"{g: 'G@site:New York'}":                "join operands",
		"[{g: G@os:Debian web*}]":               "join operands",
		"{h: &h G@os:Debian web*, g: *h}":       "join operands",
		"{<<: {g: G@os:Debian web*}}":           "join operands",
		"{h: G@os:Debian web*, g: not N@h}":     "join operands",
		"{g: ''}":                               "empty",
		"{g: G@os:Debian and web*}":             "",
		"{g: null or web1}":                     "",
		"{g: 'db1, web1'}":                      "",
		`{g: 'web\d'}`:                          "",
		"{g: ['G@site:New York']}":              "",
		"[{g: ['G@site:New York', or, 'db*']}]": "",
	} {
		var cfg Config
		if err := document.Decode("master.yaml", []byte("nodegroups: "+groups), &cfg); err != nil {
			t.Fatal(err)
		}
		group, err := target.Parse("g", target.Options{Type: "nodegroup", Nodegroups: cfg.Nodegroups})
		if (err == nil) != (fault == "") || err != nil && !strings.Contains(err.Error(), fault) {
			t.Errorf("%s: got %v, want the fault %q", groups, err, fault)
		} else if err == nil {
			grains := map[string]any{"os": "Debian", "site": "New York"}
			if verdict, _ := group.Match("web1", grains); verdict != target.Yes {
				t.Errorf("%s does not match web1", groups)
			}
		}
	}
}

func TestUnusableNodegroupIsOnlyAWarning(t *testing.T) {
	var log strings.Builder
	cfg := Config{
		DataDir: t.TempDir(), Name: "master", Log: zerolog.New(&log),
		Nodegroups: map[string][]string{"pillar": {"I@role:web"}, "east": {"G@site:New York", "or", "db*"}},
	}
	if err := CheckConfig(cfg); err != nil {
		t.Fatal(err)
	}
	got := log.String()
	if strings.Count(got, "\n") != 1 || !strings.Contains(got, `"level":"warn","nodegroup":"pillar"`) {
		t.Errorf("the log has %s", got)
	}
}
