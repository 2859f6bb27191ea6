package api

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// keyAPI has the verbs of minions' keys, and of the tokens that minions join with.
type keyAPI struct{ *Options }

func (a keyAPI) verbs() verbs {
	return verbs{
		bus.VerbKeyList:    handle(readAll, a.list),
		bus.VerbKeyAccept:  handle(administer, a.change(bus.KeyAccepted)),
		bus.VerbKeyReject:  handle(administer, a.change(bus.KeyRejected)),
		bus.VerbKeyDelete:  handle(administer, a.change(bus.KeyDeleted)),
		bus.VerbKeyReplace: handle(administer, a.replace),
		bus.VerbKeyToken:   handle(administer, a.newToken),
		bus.VerbKeyRevoke:  handle(administer, a.revokeToken),
	}
}

type keyPage = bus.Page[bus.Key]

func keyID(k bus.Key) string { return k.ID }

func (a keyAPI) list(ctx context.Context, _ core.Caller, r bus.KeysRequest) (keyPage, error) {
	keys, err := core.Ask(ctx, a.Loop, func(now time.Time, c *core.Core) ([]bus.Key, error) {
		return c.Fleet.Keys(now, r)
	})
	return pageByID(keys, r.Cursor, keyID), err
}

// change changes one page of keys at a time, so that each reply can name all that it changed.
func (a keyAPI) change(to bus.KeyState) handler[bus.KeysRequest, keyPage] {
	return func(ctx context.Context, by core.Caller, r bus.KeysRequest) (keyPage, error) {
		if r.Match == "" {
			const text = "match: no keys are named; give an id or a glob, or '*' for all"
			return keyPage{}, wire.Refuse(bus.CodeInvalid, text)
		}
		changed, err := core.Once(ctx, a.Loop, by, func(now time.Time, c *core.Core) (keyPage, error) {
			keys, err := c.Fleet.Keys(now, r)
			page := pageByID(keys, r.Cursor, keyID)
			changed := keyPage{Items: []bus.Key{}, Next: page.Next}
			for _, key := range page.Items {
				if c.Fleet.Change(now, by.Name, key, to) {
					key.State = to
					key.Since = bus.Time{Time: now}
					changed.Items = append(changed.Items, key)
				}
			}
			return changed, err
		})
		if err == nil {
			a.Log.Info().Str("user", by.Name).Int("count", len(changed.Items)).Msg("keys " + string(to))
		}
		return changed, err
	}
}

func (a keyAPI) replace(ctx context.Context, by core.Caller, r bus.ReplaceRequest) (bus.Key, error) {
	return core.Once(ctx, a.Loop, by, func(now time.Time, c *core.Core) (bus.Key, error) {
		return c.Fleet.Replace(now, by.Name, r)
	})
}

// termsFormat has tokens with terms, which an older master would take for any id.
const termsFormat = 2

func checkTerms(terms bus.TokenTerms) error {
	var faults document.FaultList
	_, err := target.Parse(cmp.Or(terms.ID, "*"), target.Options{})
	faults.AddLines("id: ", err)
	faults.Check(len(terms.ID) <= maxIDGlob && !strings.ContainsAny(terms.ID, "@:, "),
		"id: %.80q is not one glob of ids; write one like 'web-*'", terms.ID)
	faults.Check(len(wire.Encode(terms.Pin)) <= maxTokenPins,
		"pin: it is larger than %d bytes; pin fewer", maxTokenPins)
	faults.Check(terms.Site == "" || terms.Pin["site"] == nil, "pin: a site's minions have its name as their site")
	faults.Check(terms.Ephemeral == 0 || terms.Ephemeral >= batch.Duration(time.Second),
		"ephemeral: it is too short; write how long a minion may be away, like 30m")
	if err := faults.Err(); err != nil {
		return wire.Invalid(err)
	}
	return checkGrainNames(slices.Sorted(maps.Keys(terms.Pin)))
}

// These keep a token's terms whole in its entry of the audit trail.
const (
	maxIDGlob    = 255
	maxTokenPins = 1500
)

func (a keyAPI) newToken(ctx context.Context, by core.Caller, r bus.TokenRequest) (bus.Token, error) {
	terms := *cmp.Or(r.Terms, new(bus.TokenTerms))
	if err := checkTerms(terms); err != nil {
		return bus.Token{}, err
	}
	secret := rand.Text()
	expires := time.Now().Add(cmp.Or(time.Duration(r.TTL), time.Hour))
	token := bus.Token{
		Expires: bus.Time{Time: expires},
		Uses:    int(cmp.Or(r.Uses, 1)),
	}
	entry := bus.AuditEntry{
		Name:   fleet.TokenName(secret),
		Detail: fmt.Sprintf("for %d, until %s", token.Uses, expires.UTC().Format(time.RFC3339)),
	}
	var feature journal.Feature
	if r.Terms != nil {
		feature = journal.Feature{Use: "the token has id, pin, site or ephemeral", Format: termsFormat}
		entry.Detail += ", " + string(wire.Encode(terms))
	}
	if err := a.Submit.Formats.Check(ctx, feature); err != nil {
		return bus.Token{}, err
	}
	return core.Once(ctx, a.Loop, by, func(now time.Time, c *core.Core) (bus.Token, error) {
		token.Token = secret + "." + a.CAs[len(a.CAs)-1]
		if c.Rotation.IsUnderWay() { // The CA that will last, though the leader is the last to take it up.
			token.Token = secret + "." + c.Rotation.Order().New
		}
		if terms.Site != "" {
			site, err := c.Fleet.Site(terms.Site)
			if err != nil {
				return bus.Token{}, err
			}
			token.Token = secret + "." + site.CA
		}
		err := c.Fleet.AddToken(now, secret, expires, token.Uses, terms)
		if err == nil {
			c.RequireFormat(feature.Format)
			c.Audit(now, by, entry)
		}
		return token, err
	})
}

func (a keyAPI) revokeToken(ctx context.Context, by core.Caller, r bus.RevokeRequest) (struct{}, error) {
	secret, _, _ := strings.Cut(r.Token, ".")
	entry := bus.AuditEntry{Name: fleet.TokenName(secret)}
	return struct{}{}, core.Change(ctx, a.Loop, by, entry, func(_ time.Time, c *core.Core) error {
		return c.Fleet.RevokeToken(secret)
	})
}
