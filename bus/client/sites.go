package client

import (
	"context"

	"github.com/brine/brine/bus"
)

// AddSite adds a site.
func (c *Client) AddSite(ctx context.Context, request bus.SiteRequest) (bus.Site, error) {
	return call[bus.Site](ctx, c, bus.VerbSiteAdd, request)
}

// Sites lists the sites.
func (c *Client) Sites(ctx context.Context) ([]bus.Site, error) {
	return list[bus.Site](ctx, c, bus.VerbSiteList)
}

// RemoveSite cuts a site's relays off. Its minions keep their keys, for a later site of the same name.
func (c *Client) RemoveSite(ctx context.Context, name string) (bus.Site, error) {
	return call[bus.Site](ctx, c, bus.VerbSiteRemove, bus.NameRequest{Name: name})
}
