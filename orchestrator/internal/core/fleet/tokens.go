package fleet

import (
	"cmp"
	"time"

	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const maxTokens = 10_000

// token is the stored record of a join token. Its secret is not kept.
type token struct {
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires"`
	Uses    int       `json:"uses"` // That are left.
	bus.TokenTerms
}

// isFor reports whether the token may be used for an id.
func (t *token) isFor(id string) bool { return matches(cmp.Or(t.ID, "*"), id) }

func matches(text, id string) bool {
	glob, err := target.ParseStored(text, target.Options{})
	if err != nil {
		return false
	}
	verdict, _ := glob.Match(id, nil) // A glob cannot fail.
	return verdict == target.Yes
}

// TokenName tells tokens apart in the audit trail, and gives none away.
func TokenName(secret string) string { return bus.Fingerprint([]byte(secret))[:len("SHA256:")+12] }

// joinTokens are the valid join tokens, and some that have expired.
type joinTokens struct {
	byHash  map[string]*token
	records *effects.Records
}

// AddToken makes a secret good for enrolments.
func (f *Fleet) AddToken(now time.Time, secret string, expires time.Time, uses int, terms bus.TokenTerms) error {
	f.tokens.expire(now)
	if len(f.tokens.byHash) >= maxTokens {
		const text = "%d tokens are valid already; revoke some, or let one serve several minions"
		return wire.Refuse(bus.CodeUnavailable, text, maxTokens)
	}
	f.tokens.put(wire.HashSecret(secret), &token{Created: now, Expires: expires, Uses: uses, TokenTerms: terms})
	return nil
}

// TokensFromBefore counts the valid tokens that were made before a time, and pin the masters' CA.
func (f *Fleet) TokensFromBefore(now, then time.Time) (count int) {
	for _, t := range f.tokens.byHash {
		if now.Before(t.Expires) && t.Created.Before(then) && t.Site == "" {
			count++
		}
	}
	return count
}

// RevokeToken ends a token.
func (f *Fleet) RevokeToken(secret string) error {
	hash := wire.HashSecret(secret)
	if f.tokens.byHash[hash] == nil {
		return wire.Refuse(bus.CodeNotFound, "no such token; it may be expired or used up")
	}
	f.tokens.drop(hash)
	return nil
}

func (j joinTokens) expire(now time.Time) {
	for hash, t := range j.byHash {
		if !now.Before(t.Expires) {
			j.drop(hash)
		}
	}
}

// find returns nil unless the secret is that of a valid token.
func (j joinTokens) find(now time.Time, secret string, madeAfter time.Time) *token {
	if t := j.byHash[wire.HashSecret(secret)]; t != nil && now.Before(t.Expires) && t.Created.After(madeAfter) {
		return t
	}
	return nil
}

// use counts one use of a valid token.
func (j joinTokens) use(secret string) {
	hash := wire.HashSecret(secret)
	t := j.byHash[hash]
	t.Uses--
	if t.Uses == 0 {
		j.drop(hash)
	} else {
		j.put(hash, t)
	}
}

func (j joinTokens) put(hash string, t *token) {
	j.byHash[hash] = t
	j.records.Put(subject(tokenKind, hash), t)
}

func (j joinTokens) drop(hash string) {
	delete(j.byHash, hash)
	j.records.Delete(subject(tokenKind, hash))
}
