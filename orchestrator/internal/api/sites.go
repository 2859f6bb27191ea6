package api

import (
	"context"
	"strings"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// siteAPI has the verbs of sites.
type siteAPI struct{ *Options }

func (a siteAPI) verbs() verbs {
	return verbs{
		bus.VerbSiteAdd:    handle(administer, a.add),
		bus.VerbSiteList:   handle(readAll, a.list),
		bus.VerbSiteRemove: handle(administer, a.remove),
	}
}

func (a siteAPI) add(ctx context.Context, by core.Caller, r bus.SiteRequest) (bus.Site, error) {
	if r.ID == "" {
		const text = "id: it is missing; write a glob of the ids that the site's minions may have, like 'east-*'"
		return bus.Site{}, wire.Refuse(bus.CodeInvalid, text)
	}
	if err := checkTerms(bus.TokenTerms{ID: r.ID}); err != nil {
		return bus.Site{}, err
	}
	if err := a.Submit.Formats.Check(ctx, fleet.SiteFeature); err != nil {
		return bus.Site{}, err
	}
	return core.Once(ctx, a.Loop, by, func(now time.Time, c *core.Core) (bus.Site, error) {
		site, isNews, err := c.Fleet.AddSite(now, by.Name, r)
		if isNews {
			c.RequireFormat(fleet.SiteFeature.Format)
			c.Audit(now, by, bus.AuditEntry{Name: r.Name, Detail: string(wire.Encode(r))})
		}
		return site, err
	})
}

func (a siteAPI) remove(ctx context.Context, by core.Caller, r bus.NameRequest) (bus.Site, error) {
	return core.Once(ctx, a.Loop, by, func(now time.Time, c *core.Core) (site bus.Site, err error) {
		if name, relay, isRelay := strings.Cut(r.Name, "/"); isRelay {
			site, err = c.Fleet.ForgetRelay(now, name, relay)
		} else {
			site, err = c.Fleet.RemoveSite(r.Name)
		}
		if err == nil {
			c.Audit(now, by, bus.AuditEntry{Name: r.Name})
		}
		return site, err
	})
}

func (a siteAPI) list(ctx context.Context, _ core.Caller, r bus.PageRequest) (bus.Page[bus.Site], error) {
	var sites []bus.Site
	var members fleet.Members
	var census fleet.Census
	err := a.Loop.Do(ctx, func(now time.Time, c *core.Core) error {
		sites = c.Fleet.Sites(now)
		members = c.Fleet.Members()
		census = c.Fleet.Census()
		return nil
	})
	if err != nil {
		return bus.Page[bus.Site]{}, err
	}
	byName := map[string]*bus.Site{}
	for i, site := range sites {
		byName[site.Name] = &sites[i]
	}
	up := census()
	for _, m := range members {
		if site := byName[m.Site]; site != nil && up[m.ID] {
			site.MinionsUp++
		} else if site != nil {
			site.MinionsDown++
		}
	}
	return pageByID(sites, r.Cursor, func(site bus.Site) string { return site.Name }), nil
}
