package orchestrator

import (
	"strings"
	"testing"

	"github.com/rs/zerolog"
)

func TestUnusableNodegroupIsOnlyAWarning(t *testing.T) {
	var log strings.Builder
	cfg := Config{
		DataDir: t.TempDir(), Name: "master", Log: zerolog.New(&log),
		Nodegroups: map[string][]string{"pillar": {"I@role:web"}, "east": {"G@site:New York", "or", "db*"}},
	}
	if err := CheckConfig(cfg); err != nil {
		t.Fatal(err)
	}
	if got := log.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, `"level":"warn","nodegroup":"pillar"`) {
		t.Errorf("the log has %s", got)
	}
}
