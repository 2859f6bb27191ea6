package orchestrator

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/master"
	"github.com/brine/brine/orchestrator/internal/web/signon"
)

const maxLoginLifetime = 7 * 24 * time.Hour

// OIDC is an OpenID Connect provider, and what its people may do.
type OIDC struct {
	// Issuer is its URL, exactly as its tokens have it.
	Issuer   string `json:"issuer"`
	ClientID string `json:"client_id"`
	// ClientSecretFile is the path of the client's secret. A public client has none.
	ClientSecretFile string `json:"client_secret_file"`
	// Scopes are asked for beside openid; profile by default.
	Scopes []string `json:"scopes" single:"words"`
	// NameClaim names a person at its first login; preferred_username by default.
	NameClaim string `json:"name_claim"`
	// GroupsClaim lists its groups; groups by default.
	GroupsClaim string `json:"groups_claim"`
	// Lifetime is how long a login lasts; 8 hours by default.
	Lifetime batch.Duration `json:"lifetime"`
	// Groups are in order. The first that a person is in gives the role and the bounds, and later ones add rules.
	Groups []OIDCGroup `json:"groups"`
}

// An OIDCGroup gives the members of one of the provider's groups what a [bus.UserRequest] gives a user.
type OIDCGroup struct {
	Group         string   `json:"group"`
	Role          bus.Role `json:"role"`
	Allow         []string `json:"allow"`
	AllowRunbooks []string `json:"allow_runbooks"`
	bus.Bounds
}

func (o *OIDC) provider() signon.Provider {
	if o == nil {
		return signon.Provider{}
	}
	provider := signon.Provider{
		Issuer:           o.Issuer,
		ClientID:         o.ClientID,
		ClientSecretFile: o.ClientSecretFile,
		Scopes:           o.Scopes,
		NameClaim:        cmp.Or(o.NameClaim, "preferred_username"),
		GroupsClaim:      cmp.Or(o.GroupsClaim, "groups"),
	}
	if provider.Scopes == nil {
		provider.Scopes = []string{"profile"}
	}
	return provider
}

func (o *OIDC) directory() access.Directory {
	if o == nil {
		return access.Directory{}
	}
	directory := access.Directory{Issuer: o.Issuer, Lifetime: cmp.Or(time.Duration(o.Lifetime), 8*time.Hour)}
	for _, g := range o.Groups {
		role := cmp.Or(g.Role, bus.RoleRestricted)
		rights := bus.User{Role: role, Allow: g.Allow, AllowRunbooks: g.AllowRunbooks, Bounds: g.Bounds}
		directory.Groups = append(directory.Groups, access.Group{Name: g.Group, Rights: rights})
	}
	return directory
}

// checkOIDC does not ask the provider, so that a master starts without it.
func (c *Config) checkOIDC() error {
	o := c.OIDC
	if o == nil {
		return nil
	}
	var faults document.FaultList
	faults.Check(c.HTTP != "" || len(c.Peers) > 0, "people log in at the address in http; add that")
	issuer, err := url.Parse(o.Issuer)
	isSafe := err == nil && issuer.Host != "" &&
		(issuer.Scheme == "https" || issuer.Scheme == "http" && master.IsLoopback(issuer.Hostname()))
	faults.Check(isSafe,
		"issuer: %q is not an https:// URL; write the provider's, like https://id.example.com", o.Issuer)
	faults.Check(!strings.Contains(o.Issuer, "/.well-known"), "issuer: write only what comes before /.well-known")
	faults.Check(o.ClientID != "", "client_id: it is missing; write the id that Brine has at the provider")
	if _, err := o.provider().ClientSecret(); err != nil {
		faults.Addf("client_secret_file: %w; name a file with the client's secret, which the master can read", err)
	}
	faults.Check(o.Lifetime >= 0 && time.Duration(o.Lifetime) <= maxLoginLifetime,
		"lifetime: write up to 7d, like 8h")
	faults.Check(len(o.Groups) > 0, "groups: with none, nobody can log in; add one like {group: sre, role: admin}")
	for i, group := range o.directory().Groups {
		isSame := func(other OIDCGroup) bool { return other.Group == group.Name }
		faults.Check(group.Name != "", "groups: number %d has no `group`; write its name at the provider", i+1)
		faults.Check(!slices.ContainsFunc(o.Groups[:i], isSame), "groups: %q is there twice; join the two", group.Name)
		faults.AddLines(fmt.Sprintf("groups: %q: ", group.Name), group.Check())
	}
	return faults.Err()
}
