package fleet

import (
	"crypto/sha256"
	"encoding/hex"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const maxTokens = 10_000

// token is the stored record of a join token. Its secret is not kept.
type token struct {
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires"`
	Uses    int       `json:"uses"` // That are left.
}

func hashSecret(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// AddToken makes a secret good for so many enrolments.
func (f *Fleet) AddToken(now time.Time, secret string, expires time.Time, uses int) error {
	for hash, t := range f.tokens {
		if !now.Before(t.Expires) {
			f.dropToken(hash)
		}
	}
	if len(f.tokens) >= maxTokens {
		return wire.Refuse(bus.CodeUnavailable, "%d tokens are valid already; revoke some, or let one serve several minions", maxTokens)
	}
	hash := hashSecret(secret)
	f.tokens[hash] = &token{now, expires, uses}
	f.dirty[subject(tokenKind, hash)] = f.tokens[hash]
	return nil
}

// RevokeToken ends a token.
func (f *Fleet) RevokeToken(secret string) error {
	hash := hashSecret(secret)
	if f.tokens[hash] == nil {
		return wire.Refuse(bus.CodeNotFound, "no such token; it may be expired or used up")
	}
	f.dropToken(hash)
	return nil
}

func (f *Fleet) checkToken(now time.Time, secret string, madeAfter time.Time) (hash string, valid bool) {
	hash = hashSecret(secret)
	t := f.tokens[hash]
	return hash, t != nil && now.Before(t.Expires) && t.Created.After(madeAfter)
}

func (f *Fleet) useToken(hash string) {
	t := f.tokens[hash]
	f.dirty[subject(tokenKind, hash)] = t
	if t.Uses--; t.Uses == 0 {
		f.dropToken(hash)
	}
}

func (f *Fleet) dropToken(hash string) {
	delete(f.tokens, hash)
	f.dirty[subject(tokenKind, hash)] = nil
}
