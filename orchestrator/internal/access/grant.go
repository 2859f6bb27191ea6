package access

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/brine/brine/bus"
)

// Every master has a copy of who may connect, by id. A user's id there starts with what no minion's can.
const userMark = "_"

// GrantID returns the id under which a user's grant is kept.
func GrantID(name string) string { return userMark + name }

// LoginID returns the id of the grant of a key that a person has got by logging in.
func LoginID(name, key string) string { return GrantID(name) + "/" + key }

// LoginKey returns the key in a [LoginID], and whether the id is one.
func LoginKey(id string) (key string, isLogin bool) {
	_, key, isLogin = strings.Cut(id, "/")
	return key, isLogin
}

// GrantName returns the name of the user that an id stands for, and whether the id is a user's at all.
func GrantName(id string) (name string, ofUser bool) {
	id, _, _ = strings.Cut(id, "/")
	return strings.CutPrefix(id, userMark)
}

// A Grant is all that a broker needs to know of a user.
type Grant struct {
	Key     string
	Role    bus.Role
	Expires time.Time
}

// Grant returns the user's grant as text, which stands where a minion has its key.
// It is empty for the admin as the masters' secret has it.
func (u User) Grant() string {
	var expires int64
	switch {
	case u.Disabled:
		expires = 1 // Long ago.
	case u.Key == "":
		return ""
	case !u.Expires.IsZero():
		expires = u.Expires.UnixMilli()
	}
	return fmt.Sprint(cmp.Or(u.Key, "-"), " ", u.Role, " ", expires)
}

// ParseGrant reads what [User.Grant] wrote. Any other text gives a grant with no key.
func ParseGrant(text string) (g Grant) {
	var expires int64
	if _, err := fmt.Sscan(text, &g.Key, &g.Role, &expires); err != nil {
		return Grant{}
	}
	if expires != 0 {
		g.Expires = time.UnixMilli(expires)
	}
	return g
}

// A site's id among the grants starts with what no minion's can. Its grant is its relays' key.
const siteMark = "@"

// SiteID returns the id under which a site's grant is kept.
func SiteID(name string) string { return siteMark + name }

// SiteName returns the site that an id stands for, and whether the id is a site's at all.
func SiteName(id string) (name string, isSite bool) { return strings.CutPrefix(id, siteMark) }

// MinionGrant returns the grant of a minion's key, which with a site is good only at that site's relays.
func MinionGrant(key, site string) string { return strings.TrimSpace(key + " " + site) }

// ParseMinionGrant undoes [MinionGrant].
func ParseMinionGrant(grant string) (key, site string) {
	key, site, _ = strings.Cut(grant, " ")
	return key, site
}
