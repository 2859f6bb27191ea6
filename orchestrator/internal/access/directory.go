package access

import (
	"reflect"
	"slices"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// SignOnFeature is what a person is to an older master, which would let its tokens outlast its logins.
var SignOnFeature = journal.Feature{Use: "this is a single sign-on", Format: 2}

// A Directory says what the people of one provider may do. The zero value admits nobody.
type Directory struct {
	Issuer string
	// Lifetime is that of a login.
	Lifetime time.Duration
	Groups   []Group
}

// A Group is one of the provider's.
type Group struct {
	Name string
	// Rights has only a role, rules and bounds.
	Rights bus.User
}

// An Identity is who a provider has said that somebody is.
type Identity struct {
	Issuer  string   `json:"issuer"`
	Subject string   `json:"subject"`
	Name    string   `json:"name"`
	Groups  []string `json:"groups"`
	// Code is the hash of the code that it was got with.
	Code string `json:"code"`
}

// Rights returns what a member of some groups may do, and which of those count. With none, it may do nothing.
//
// The first group gives the role and the bounds. Later ones add their rules, unless that would free those of bounds.
func (d Directory) Rights(memberOf []string) (rights bus.User, counted []string) {
	for _, group := range d.Groups {
		more := group.Rights
		keepsBounds := !User{User: more}.HasBounds() || reflect.DeepEqual(more.Bounds, rights.Bounds)
		switch {
		case !slices.Contains(memberOf, group.Name):
			continue
		case counted == nil:
			rights = more
		case rights.Role == bus.RoleRestricted && keepsBounds:
			rights.Allow = slices.Concat(rights.Allow, more.Allow)
			rights.AllowRunbooks = slices.Concat(rights.AllowRunbooks, more.AllowRunbooks)
		}
		counted = append(counted, group.Name)
	}
	return rights, counted
}

// Check returns every fault in the group's rights.
func (g Group) Check() error {
	g.Rights.Name = Admin.Name // That one needs no key.
	user, err := New(g.Rights)
	if err != nil {
		return err
	}
	return user.CheckNew()
}
