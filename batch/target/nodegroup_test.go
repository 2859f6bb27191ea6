package target

import (
	"strings"
	"testing"
)

func TestNodegroupItemIsOneOperand(t *testing.T) {
	fleet := []struct{ id, site string }{
		{"db1", "Oslo"}, {"web1", "New York"}, {"web2", "New"}, {"web3", "Trinidad and Tobago"}, {"York", "Oslo"},
	}
	for _, c := range []struct {
		definition []string
		want       string
	}{
		{[]string{"G@site:New York", "or", "db*"}, "db1 web1"},
		{[]string{"G@site:New York"}, "web1"},
		{[]string{"not", "(", "P@site:New Y.*", "or", "db*", ")"}, "web2 web3 York"},
		{[]string{"G|@site|New York", "or", "L@db1, web2"}, "db1 web1 web2"},
		{[]string{"G@site:Trinidad and Tobago", "or", "db*"}, "db1 web3"},
		// An item that is itself a compound target is still read as one.
		{[]string{"G@site:New or db*"}, "db1 web2"},
		{[]string{"G@site:Oslo and db*", "or", "web1"}, "db1 web1"},
		{[]string{"db1 web1", "web2"}, "db1 web1 web2"},
	} {
		target := mustParse(t, "g", Options{Type: "nodegroup", Nodegroups: map[string][]string{"g": c.definition}})
		var got []string
		for _, m := range fleet {
			if verdict, _ := target.Match(m.id, map[string]any{"site": m.site}); verdict == Yes {
				got = append(got, m.id)
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%q matches %v, want %s", c.definition, got, c.want)
		}
	}
}

func TestUnusableNodegroupFailsOnlyWhereItIsUsed(t *testing.T) {
	opts := Options{Type: "compound", Nodegroups: map[string][]string{
		"pillar": {"I@role:web"}, "empty": nil, "unjoined": {"G@os:Debian G@role:web"}, "outer": {"db* or N@pillar"},
		"good": {"db*"},
	}}
	mustParse(t, "N@good", opts)
	expectRefusal(t, "not N@pillar", opts, "Salt's pillar")
	expectRefusal(t, "N@outer", opts, `in nodegroup "outer": in nodegroup "pillar"`)
	expectRefusal(t, "not N@empty", opts, "empty")
	expectRefusal(t, "N@unjoined", opts, "join operands")
}
