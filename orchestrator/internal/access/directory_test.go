package access

import (
	"fmt"
	"strings"
	"testing"

	"github.com/brine/brine/bus"
)

func TestLaterGroupsAddRulesButNeverShedTheirBounds(t *testing.T) {
	restricted := func(rule string, bounds bus.Bounds) bus.User {
		return bus.User{Role: bus.RoleRestricted, Allow: []string{rule}, Bounds: bounds}
	}
	d := Directory{Groups: []Group{
		{"sre", bus.User{Role: bus.RoleAdmin}},
		{"dev", restricted("dev*:*", bus.Bounds{})},
		{"web", restricted("web*:*", bus.Bounds{MaxWindow: "1"})},
		{"db", restricted("db*:*", bus.Bounds{MaxWindow: "1"})},
		{"lab", restricted("lab*:*", bus.Bounds{})},
		{"all", bus.User{Role: bus.RoleReadOnly}},
	}}
	for memberOf, want := range map[string]string{
		"sales":      " []  []",
		"all sales":  "read-only []  [all]",
		"web sre":    "admin []  [sre web]",
		"all web":    "restricted [web*:*] 1 [web all]",
		"lab db web": "restricted [web*:* db*:* lab*:*] 1 [web db lab]",
		"web dev":    "restricted [dev*:*]  [dev web]",
	} {
		rights, counted := d.Rights(strings.Fields(memberOf))
		if got := fmt.Sprintf("%s %v %s %v", rights.Role, rights.Allow, rights.MaxWindow, counted); got != want {
			t.Errorf("%s has %q, and not %q", memberOf, got, want)
		}
	}
}
