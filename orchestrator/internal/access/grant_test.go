package access

import (
	"testing"
	"time"

	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
)

// Masters keep this text on disk, so it must not change.
func TestGrantIsStoredAsTextAndReadBack(t *testing.T) {
	for text, grant := range map[string]Grant{
		"UKEY admin 0":                 {Key: "UKEY", Role: bus.RoleAdmin},
		"UKEY read-only 1800000000123": {Key: "UKEY", Role: bus.RoleReadOnly, Expires: time.UnixMilli(1800000000123)},
	} {
		user := User{User: bus.User{Key: grant.Key, Role: grant.Role, Expires: bus.Time{Time: grant.Expires}}}
		if got := user.Grant(); got != text {
			t.Errorf("got %q, want %q", got, text)
		}
		if got := ParseGrant(text); got != grant {
			t.Errorf("%q gives %+v, want %+v", text, got, grant)
		}
	}
}

func TestOtherTextGrantsNothing(t *testing.T) {
	for _, text := range []string{"", "UKEY", "UKEY admin", "UKEY admin never"} {
		if got := ParseGrant(text); got != (Grant{}) {
			t.Errorf("%q gives %+v", text, got)
		}
	}
}

func TestNoMinionCanHaveAUsersGrantID(t *testing.T) {
	id := GrantID("ann")
	if id != "_ann" || target.CheckID(id) == nil {
		t.Errorf("the id is %q, want _ann, which is no minion's", id)
	}
	if name, ofUser := GrantName(id); name != "ann" || !ofUser {
		t.Errorf("%q gives %q and %v", id, name, ofUser)
	}
	if _, ofUser := GrantName("ann"); ofUser {
		t.Error("a minion's id is taken for a user's")
	}
}
