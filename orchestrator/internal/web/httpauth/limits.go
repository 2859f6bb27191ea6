package httpauth

import (
	"fmt"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/brine/brine/orchestrator/internal/web"

	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	// An address may open sessions or fail about 100 times at once and then ten times a second, but for one user
	// fail only a tenth as often.
	loginRate   = 10
	loginBurst  = 100
	failureCost = 10

	maxOrigins = 10_000
	// maxRequests is for one user, and leaves most of the port's connections to the others.
	maxRequests = 128
)

// An origin is who claims to log in, and from where. A limit by name alone would let anyone lock a user out.
// The limit for a whole address is looser, so that one user's stale script does not lock out all behind its proxy.
type origin struct {
	network netip.Prefix
	user    string
	anyone  bool
}

func originOf(r *http.Request, user string) origin {
	return origin{network: web.NetworkOf(r.RemoteAddr), user: fmt.Sprintf("%.80s", user)}
}

// attempts limits logins.
type attempts struct {
	mu      sync.Mutex
	budgets map[origin]*budget
}

// try makes an attempt if its address and its origin can pay for a failure.
func (a *attempts) try(now func() time.Time, from origin, attempt func() (cost int)) (made bool) {
	a.of(origin{network: from.network, anyone: true}).try(now, func() (cost int) {
		a.of(from).try(now, func() int {
			made = true
			cost = attempt()
			return cost
		})
		return min(cost, 1)
	})
	return made
}

func (a *attempts) of(from origin) *budget {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.budgets[from] == nil {
		if a.budgets == nil || len(a.budgets) == maxOrigins { // No token can be guessed, so forgetting costs only load.
			a.budgets = map[origin]*budget{}
		}
		a.budgets[from] = &budget{left: rate.NewLimiter(loginRate, loginBurst)}
	}
	return a.budgets[from]
}

type budget struct {
	mu   sync.Mutex
	left *rate.Limiter
}

// try makes an attempt if the budget can pay for a failure.
// Attempts go one at a time, so that a burst cannot outrun its costs.
func (b *budget) try(now func() time.Time, attempt func() (cost int)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.left.TokensAt(now()) >= failureCost {
		cost := attempt()
		b.left.ReserveN(now(), cost)
	}
}

// requestCounts counts each user's requests that are under way.
type requestCounts struct {
	mu    sync.Mutex
	taken map[string]int
}

func (c *requestCounts) take(user string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.taken == nil {
		c.taken = map[string]int{}
	}
	if c.taken[user] == maxRequests {
		return false
	}
	c.taken[user]++
	return true
}

func (c *requestCounts) release(user string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.taken[user]--
	if c.taken[user] == 0 {
		delete(c.taken, user)
	}
}

// A Throttle limits requests that need no login and may be slow: by their address, and how many are under way.
// The zero value is ready to use.
type Throttle struct {
	attempts attempts
	requests requestCounts
}

// Do calls serve, or returns a refusal.
func (t *Throttle) Do(r *http.Request, serve func() error) error {
	isAllowed := t.attempts.try(time.Now, originOf(r, ""), func() int { return 1 })
	if !isAllowed || !t.requests.take("") {
		return wire.Refuse(CodeTooMany, "there are too many logins just now; wait a few seconds")
	}
	defer t.requests.release("")
	return serve()
}
