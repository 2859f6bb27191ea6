package target

import (
	"iter"
	"slices"
	"strings"
	"testing"
)

func TestMissingGrainsAreThoseThatNoMinionHas(t *testing.T) {
	fleet := []map[string]any{
		{"os": "Debian", "ipv4": []any{"10.0.0.1"}, "dsn": "pg://db:5432"},
		{"app": map[string]any{"tier": "front"}, "disks": []any{map[string]any{"name": "sda"}}},
	}
	holders := func(string) iter.Seq[map[string]any] { return slices.Values(fleet) }
	for expr, want := range map[string]string{
		"not G@virtual:physical":              "virtual",
		"N@metal or P@virtual:k.* or G@so:a":  "virtual so",
		"G@app:teir:front":                    "app:teir",
		"G|@app|teir|front":                   "app|teir",
		"G@disks:size:1":                      "disks:size",
		"S@fd00::/8 or S@10.0.0.0/8":          "ipv6",
		"G@os:Gentoo or G@app:tier:back":      "",
		"G@dsn:pg://db:5432 or G@app:*:front": "",
		"G@disks:name:x or G@disks:0:name:x":  "",
	} {
		nodegroups := map[string][]string{"metal": {"G@virtual:physical"}}
		target := mustParse(t, expr, Options{Type: "compound", Nodegroups: nodegroups})
		if got := strings.Join(target.MissingGrains(holders), " "); got != want {
			t.Errorf("%q lacks %q, want %q", expr, got, want)
		}
	}
}
