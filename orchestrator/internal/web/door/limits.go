package door

import (
	"net/http"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// An address may open 100 sessions at once and then ten a second, or fail ten times and then once a second.
	loginRate, loginBurst, failureCost = 10, 100, 10
	maxOrigins                         = 10_000
	// maxRequests is for one user, and leaves most of the port's connections to the others.
	maxRequests = 128
)

// origin is a request's address or, since one machine has all of them, its IPv6 network.
func origin(r *http.Request) netip.Prefix {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr) // The server wrote it.
	address := peer.Addr().Unmap()
	prefix, _ := address.Prefix(min(address.BitLen(), 64))
	return prefix
}

// attempts limits logins by where they come from. A limit by name would let anyone lock a user out.
type attempts struct {
	mu      sync.Mutex
	budgets map[netip.Prefix]*rate.Limiter
}

func (a *attempts) allow(now time.Time, from netip.Prefix) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.budgets[from] == nil || a.budgets[from].TokensAt(now) >= failureCost
}

func (a *attempts) charge(now time.Time, from netip.Prefix, cost int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.budgets[from] == nil {
		if a.budgets == nil || len(a.budgets) == maxOrigins { // No token can be guessed, so forgetting costs only load.
			a.budgets = map[netip.Prefix]*rate.Limiter{}
		}
		a.budgets[from] = rate.NewLimiter(loginRate, loginBurst)
	}
	a.budgets[from].ReserveN(now, cost)
}

// places counts each user's requests that are under way.
type places struct {
	mu    sync.Mutex
	taken map[string]int
}

func (p *places) take(user string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.taken == nil {
		p.taken = map[string]int{}
	}
	if p.taken[user] == maxRequests {
		return false
	}
	p.taken[user]++
	return true
}

func (p *places) release(user string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.taken[user]--; p.taken[user] == 0 {
		delete(p.taken, user)
	}
}
