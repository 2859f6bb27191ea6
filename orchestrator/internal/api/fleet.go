package api

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/wire"
)

func keyID(k bus.Key) string { return k.ID }

func (s *Server) listKeys(ctx context.Context, _ caller, r bus.KeysRequest) (bus.Page[bus.Key], error) {
	var keys []bus.Key
	if err := s.Loop.Do(ctx, func(_ time.Time, st *core.Core) (err error) {
		keys, err = st.Fleet.Keys(r)
		return err
	}); err != nil {
		return bus.Page[bus.Key]{}, err
	}
	return pageByID(keys, r.Cursor, keyID), nil
}

// changeKeys changes one page of keys at a time, so that each reply can name all that it changed.
func (s *Server) changeKeys(to bus.KeyState) func(context.Context, caller, bus.KeysRequest) (bus.Page[bus.Key], error) {
	return func(ctx context.Context, user caller, r bus.KeysRequest) (bus.Page[bus.Key], error) {
		if r.Match == "" {
			return bus.Page[bus.Key]{}, wire.Invalid(errors.New("match: no keys are named; give an id or a glob, or '*' for all"))
		}
		changed := bus.Page[bus.Key]{Items: []bus.Key{}}
		if err := s.Loop.Do(ctx, func(now time.Time, st *core.Core) error {
			keys, err := st.Fleet.Keys(r)
			page := pageByID(keys, r.Cursor, keyID)
			for _, key := range page.Items {
				if st.Fleet.Change(now, user.Name, key, to) {
					key.State, key.Since = to, bus.Time{Time: now}
					changed.Items = append(changed.Items, key)
				}
			}
			changed.Next = page.Next
			return err
		}); err != nil {
			return bus.Page[bus.Key]{}, err
		}
		s.Log.Info().Str("user", user.Name).Int("count", len(changed.Items)).Msg("keys " + string(to))
		return changed, nil
	}
}

func (s *Server) newToken(ctx context.Context, user caller, r bus.TokenRequest) (bus.Token, error) {
	secret, expires := rand.Text(), time.Now().Add(cmp.Or(time.Duration(r.TTL), time.Hour))
	token := bus.Token{Token: secret + "." + s.Fingerprint, Expires: bus.Time{Time: expires}, Uses: int(cmp.Or(r.Uses, 1))}
	return token, s.Loop.Do(ctx, func(now time.Time, st *core.Core) error {
		err := st.Fleet.AddToken(now, secret, expires, token.Uses)
		if err == nil {
			user.did(now, st, bus.AuditEntry{Name: tokenName(secret), Detail: fmt.Sprintf("for %d, until %s", token.Uses, expires.UTC().Format(time.RFC3339))})
		}
		return err
	})
}

func (s *Server) revokeToken(ctx context.Context, user caller, r bus.RevokeRequest) (struct{}, error) {
	secret, _, _ := strings.Cut(r.Token, ".")
	return struct{}{}, s.Loop.Do(ctx, func(now time.Time, st *core.Core) error {
		err := st.Fleet.RevokeToken(secret)
		if err == nil {
			user.did(now, st, bus.AuditEntry{Name: tokenName(secret)})
		}
		return err
	})
}

// tokenName tells tokens apart in the audit trail, and gives none away.
func tokenName(secret string) string { return bus.Fingerprint([]byte(secret))[:len("SHA256:")+12] }

func (s *Server) listMinions(ctx context.Context, user caller, r bus.MinionsRequest) (page bus.Page[bus.Minion], err error) {
	if len(r.Target) == 0 {
		r.Target, r.TargetType = batch.Target{"*"}, ""
	}
	members, notices, err := s.matching(ctx, user, r.MatchRequest)
	if err != nil {
		return page, err
	}
	members = after(members, r.Cursor, func(m *fleet.Member) string { return m.ID })
	var minions []bus.Minion
	if err := s.Loop.Peek(ctx, func(_ time.Time, st *core.Core) error {
		for _, member := range members {
			minions = append(minions, st.Fleet.Describe(member))
		}
		return nil
	}); err != nil {
		return page, err
	}
	for i, size := 0, 0; r.Grains && i < len(minions) && size <= jobs.MaxData; i++ { // No more fit in the page.
		if grains := members[i].Decoded(); grains != nil {
			minions[i].Grains = wire.Encode(grains)
		}
		size += len(minions[i].Grains)
	}
	page = pageByID(minions, r.Cursor, func(m bus.Minion) string { return m.ID })
	page.Notices = notices
	return page, nil
}

func (s *Server) status(ctx context.Context, _ caller, _ struct{}) (bus.Status, error) {
	status := bus.Status{Standing: s.Standing(), Release: bus.Release(), Fingerprint: s.Fingerprint}
	status.Leader, status.Reason = s.Name, ""
	if err := s.Room(); err != nil {
		status.Refusing = err.Error()
	}
	var census func() map[string]bool
	var members int
	if err := s.Loop.Do(ctx, func(_ time.Time, st *core.Core) error {
		census, members = st.Fleet.Census(), len(st.Fleet.Members())
		jobs := st.Board.QueueState().Counts
		status.KeysPending, status.JobsRunning = st.Fleet.Pending(), jobs[batch.StatusRunning]+jobs[batch.StatusCanceling]
		status.JobsWaiting = jobs[batch.StatusQueued] + jobs[batch.StatusWaiting] + jobs[batch.StatusPaused]
		if err := st.Board.Refusal(nil); err != nil {
			status.Refusing = err.Error()
		}
		return nil
	}); err != nil {
		return bus.Status{}, err
	}
	status.MinionsUp = len(census())
	status.MinionsDown = members - status.MinionsUp
	return status, nil
}
