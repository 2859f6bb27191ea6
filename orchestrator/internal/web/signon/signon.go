// Package signon logs people in through an OpenID Connect provider, for the dashboard and for `brine login`.
//
// The masters are the provider's only client. They keep nothing of a login that is under way: its PKCE verifier
// stays with whoever has started it, and its state and its nonce are hashes of that. So any master can finish it,
// and only for the one who has started it.
package signon

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/nats-io/nkeys"
	"golang.org/x/oauth2"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/web/httpauth"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	// leaderTime lets a login whose code is spent wait out an election.
	leaderTime = 12 * time.Second
	// minVerifier is by RFC 7636.
	minVerifier = 43
)

// Options are a [Service]'s settings.
type Options struct {
	Provider Provider
	Auth     *httpauth.Authenticator
	// URL is where users reach this master.
	URL string
	// Profile returns a profile with no user and no key, for another machine.
	Profile func() bus.Profile
}

// A Service is safe for concurrent use.
type Service struct {
	opts  Options
	party relyingParty
	// throttle is apart from that of local users, whom a provider that hangs must not hold up.
	throttle httpauth.Throttle
}

// New returns a Service, which refuses every login if it has no provider.
func New(opts Options) *Service {
	redirectURL := opts.URL + bus.RouteSignOnCallback
	return &Service{opts: opts, party: relyingParty{Provider: opts.Provider, redirectURL: redirectURL}}
}

// URL returns the address to which the provider sends people back, or nothing if there is no provider.
func (s *Service) URL() string {
	if s.opts.Provider.Issuer == "" {
		return ""
	}
	return s.opts.URL
}

// Routes adds all under /signon/.
func (s *Service) Routes(mux *http.ServeMux) {
	mux.Handle("POST "+bus.RouteSignOnStart, handle(s.start))
	mux.Handle("POST "+bus.RouteSignOnFinish, handle(s.finish))
	mux.Handle("POST "+bus.RouteSignOnEnd, handle(s.end))
	mux.HandleFunc("GET "+bus.RouteSignOnCallback, callback)
}

func handle[Request, Reply any](answer func(*http.Request, Request) (Reply, error)) httpauth.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		request, err := httpauth.Read[Request](r)
		if err != nil {
			return err
		}
		reply, err := answer(r, request)
		if err == nil {
			httpauth.Reply(w, http.StatusOK, reply)
		}
		return err
	}
}

func nonceOf(verifier string) string { return wire.HashSecret("nonce " + verifier) }
func stateOf(verifier string) string { return wire.HashSecret("state " + verifier) }

func (s *Service) converse(r *http.Request, talk func(context.Context, *conversation) error) error {
	if s.URL() == "" {
		const text = "this master has no single sign-on; add `oidc` to its config, or ask an admin for a profile"
		return wire.Refuse(httpauth.CodeUnsupported, text)
	}
	return s.throttle.Do(r, func() error {
		ctx, cancel := context.WithTimeout(r.Context(), providerTime)
		defer cancel()
		c, err := s.party.begin(ctx)
		if err != nil {
			return err
		}
		return talk(ctx, c)
	})
}

func (s *Service) start(r *http.Request, request bus.SignOnRequest) (started bus.SignOnStart, err error) {
	err = s.converse(r, func(ctx context.Context, c *conversation) (err error) {
		if request.Device {
			started, err = c.startDevice(ctx)
			return err
		}
		started.Verifier = oauth2.GenerateVerifier()
		started.State = fmt.Sprint(stateOf(started.Verifier), ".", request.Port)
		started.URL = c.oauth.AuthCodeURL(started.State,
			oauth2.S256ChallengeOption(started.Verifier), oidc.Nonce(nonceOf(started.Verifier)))
		return nil
	})
	return started, err
}

// callback hands the provider's answer on to the dashboard, or to a `brine login` on the browser's own machine.
// So the provider needs to know only this one address.
func callback(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	to := "/ui/#/signon?"
	_, digits, _ := strings.Cut(query.Get("state"), ".")
	if port, err := strconv.ParseUint(digits, 10, 16); err == nil && port != 0 {
		to = fmt.Sprintf("http://127.0.0.1:%d/?", port)
	}
	http.Redirect(w, r, to+query.Encode(), http.StatusSeeOther) //nolint:gosec // It leads only to those two.
}

func (s *Service) finish(r *http.Request, request bus.SignOnFinish) (bus.SignOnResult, error) {
	if err := checkKey(request.SignedKey, bus.RouteSignOnFinish); err != nil {
		return bus.SignOnResult{}, err
	}
	login, err := s.Finish(r, request.SignOnProof, access.LoginRequest{Key: request.Key})
	if wait, ok := errors.AsType[waitError](err); ok {
		return bus.SignOnResult{Wait: string(wait)}, nil
	}
	profile := s.opts.Profile()
	profile.User = login.User.Name
	profile.OwnEvents = access.User{User: login.User}.Restricted()
	return bus.SignOnResult{Profile: profile, Role: login.User.Role, Expires: bus.Time{Time: login.Expires}}, err
}

// Finish has the provider say whose a proof is, and the leader log that person in with a request's key or session.
func (s *Service) Finish(r *http.Request, proof bus.SignOnProof, request access.LoginRequest) (access.Login, error) {
	request.From = r.RemoteAddr
	err := s.converse(r, func(ctx context.Context, c *conversation) (err error) {
		request.Identity, err = c.redeem(ctx, proof)
		return err
	})
	// The audit trail is to hear of a refusal though its client has gone.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), leaderTime)
	defer cancel()
	if httpauth.Is(err, httpauth.CodeUnauthenticated) {
		refusal := access.LoginRequest{Op: access.Refused, From: request.From, Cause: err.Error()}
		_, _ = s.opts.Auth.Tell(ctx, refusal) // With no leader, it is refused all the same.
	}
	if err != nil {
		return access.Login{}, err
	}
	spare, err := nkeys.CreateUser()
	if err != nil {
		return access.Login{}, err
	}
	request.Op = access.SignOn
	request.SpareKey, _ = spare.PublicKey() // It was just made.
	login, err := s.opts.Auth.Tell(ctx, request)
	switch {
	case login.Refusal != nil:
		return login, login.Refusal
	case err == nil && login.User.Name == "":
		return login, wire.Refuse(bus.CodeUnavailable, "the leader is too old for single sign-on; upgrade every master")
	default:
		return login, err
	}
}

func (c *conversation) redeem(ctx context.Context, proof bus.SignOnProof) (access.Identity, error) {
	if proof.DeviceCode != "" {
		return c.redeemDevice(ctx, proof.DeviceCode)
	}
	query, _ := url.ParseQuery(proof.Query) // What cannot be read is missing.
	state, _, _ := strings.Cut(query.Get("state"), ".")
	switch {
	case len(proof.Verifier) < minVerifier || state != stateOf(proof.Verifier):
		return access.Identity{}, refuse("the state is not that of a login which was started here; log in again")
	case query.Get("code") == "":
		reason := cmp.Or(query.Get("error_description"), query.Get("error"))
		return access.Identity{}, refuse("the provider has refused the login (%.200q)", reason)
	default:
		return c.redeemCode(ctx, query.Get("code"), proof.Verifier)
	}
}

// checkKey keeps anyone from claiming or ending another's key.
func checkKey(signed bus.SignedKey, route string) error {
	key, err := nkeys.FromPublicKey(signed.Key)
	signature, _ := base64.StdEncoding.DecodeString(signed.Signature) // Then it is wrong.
	if err != nil || !nkeys.IsValidPublicUserKey(signed.Key) || key.Verify([]byte(route), signature) != nil {
		return wire.Refuse(bus.CodeInvalid, "key: it is not a user's nkey that has signed %q", route)
	}
	return nil
}

// end needs no provider, and is safe to repeat.
func (s *Service) end(r *http.Request, request bus.SignedKey) (struct{}, error) {
	if err := checkKey(request, bus.RouteSignOnEnd); err != nil {
		return struct{}{}, err
	}
	return struct{}{}, s.throttle.Do(r, func() error {
		ctx, cancel := context.WithTimeout(r.Context(), leaderTime)
		defer cancel()
		_, err := s.opts.Auth.Tell(ctx, access.LoginRequest{Op: access.SignOff, Key: request.Key})
		return err
	})
}
