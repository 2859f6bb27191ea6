package integration

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/zitadel/oidc/v3/example/server/exampleop"
	"github.com/zitadel/oidc/v3/example/server/storage"
	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"

	"github.com/brine/brine/bus"
)

const password = "correct horse"

// An identityProvider is ZITADEL's OpenID provider, with its own pages and storage. This adds only people and groups.
type identityProvider struct {
	*storage.Storage
	t      testing.TB
	server *httptest.Server
	// tamper, if set, replaces each ID token that the provider has made.
	tamper atomic.Pointer[func(idToken string) string]
	// hangs keeps it from answering anything.
	hangs atomic.Bool

	mu     sync.Mutex
	people map[string]person // By subject.
}

type person struct {
	name   string
	groups []string
}

// newIdentityProvider knows the client brine, which comes from the masters at some URLs.
func newIdentityProvider(t testing.TB, masters ...string) *identityProvider {
	p := &identityProvider{t: t, people: map[string]person{}, server: httptest.NewUnstartedServer(nil)}
	for i := range masters {
		masters[i] += bus.RouteSignOnCallback
	}
	clients := map[string]*storage.Client{"brine": storage.WebClient("brine", "client secret", masters...)}
	p.Storage = storage.NewStorageWithClients(p, clients)
	issuer := "http://" + p.server.Listener.Addr().String()
	routes := exampleop.SetupServer(issuer, p, slog.New(slog.DiscardHandler), false)
	p.server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch tamper := p.tamper.Load(); {
		case p.hangs.Load():
			<-t.Context().Done()
		case tamper != nil && r.URL.Path == "/oauth/token":
			var tokens oidc.AccessTokenResponse
			genuine := httptest.NewRecorder()
			routes.ServeHTTP(genuine, r)
			_ = json.Unmarshal(genuine.Body.Bytes(), &tokens)
			tokens.IDToken = (*tamper)(tokens.IDToken)
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(tokens)
		default:
			routes.ServeHTTP(w, r)
		}
	})
	p.server.Start()
	t.Cleanup(p.server.Close)
	return p
}

// set adds or changes the person who logs in as subject.
func (p *identityProvider) set(subject, name string, groups ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.people[subject] = person{name, groups}
}

func (p *identityProvider) get(subject string) person {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.people[subject]
}

func (p *identityProvider) ExampleClientID() string { return "unused" }

func (p *identityProvider) GetUserByUsername(name string) *storage.User { return p.GetUserByID(name) }

func (p *identityProvider) GetUserByID(subject string) *storage.User {
	return &storage.User{ID: subject, Username: subject, Password: password}
}

// SetUserinfoFromToken is all that has the groups and the name, so a master has to ask for user info.
func (p *identityProvider) SetUserinfoFromToken(
	ctx context.Context, info *oidc.UserInfo, token, subject, origin string,
) error {
	err := p.Storage.SetUserinfoFromToken(ctx, info, token, subject, origin)
	info.PreferredUsername = p.get(subject).name
	info.AppendClaims("groups", p.get(subject).groups)
	return err
}

type deviceClient struct{ op.Client }

func (deviceClient) GrantTypes() []oidc.GrantType {
	return []oidc.GrantType{oidc.GrantTypeCode, oidc.GrantTypeDeviceCode}
}

func (p *identityProvider) GetClientByClientID(ctx context.Context, id string) (op.Client, error) {
	client, err := p.Storage.GetClientByClientID(ctx, id)
	return deviceClient{client}, err
}

// configure writes a master's config with the groups sre, web and all, and returns the flags for it.
func (p *identityProvider) configure(f *fleet, more string) []string {
	const text = `oidc:
  issuer: %s
  client_id: brine
  client_secret_file: %s
  groups:
    - {group: sre, role: admin}
    - {group: web, allow: ['web*:test.*,cmd.run']}
    - {group: all, role: read-only}
  %s`
	secret := f.write("client-secret", "\ufeffclient secret\r\n")
	return []string{"--config", f.write("oidc.yaml", fmt.Sprintf(text, p.server.URL, secret, more))}
}

// A visitor fills in the provider's forms, as a browser would.
type visitor struct {
	t testing.TB
	http.Client
}

// newVisitor follows redirects, but not to a path that starts with stop.
func newVisitor(t testing.TB, stop string) *visitor {
	jar, _ := cookiejar.New(nil)
	return &visitor{t, http.Client{Jar: jar, CheckRedirect: func(r *http.Request, _ []*http.Request) error {
		if strings.HasPrefix(r.URL.Path, stop) {
			return http.ErrUseLastResponse
		}
		return nil
	}}}
}

// A landing is where a visit has ended, or would have gone next.
type landing struct {
	*url.URL
	text string
}

func (v *visitor) land(response *http.Response, err error) landing {
	v.t.Helper()
	must(v.t, err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	must(v.t, err)
	if next, err := response.Location(); err == nil {
		return landing{next, string(text)}
	}
	return landing{response.Request.URL, string(text)}
}

func (v *visitor) submit(page landing, path, subject string, form url.Values) landing {
	v.t.Helper()
	maps.Copy(form, url.Values{"username": {subject}, "password": {password}})
	return v.land(v.PostForm("http://"+page.Host+path, form)) //nolint:bodyclose // land does.
}

func (v *visitor) visit(link string) landing {
	v.t.Helper()
	return v.land(v.Get(link)) //nolint:bodyclose // land does.
}

func (v *visitor) logIn(link, subject string) landing {
	v.t.Helper()
	page := v.visit(link)
	return v.submit(page, "/login/username", subject, url.Values{"id": page.Query()["authRequestID"]})
}

// confirm answers for a device code, with "allowed" or "denied".
func (v *visitor) confirm(link, subject, answer string) {
	v.t.Helper()
	page := v.visit(link)
	v.submit(page, "/device/login", subject, url.Values{"user_code": page.Query()["user_code"]})
	v.visit("http://" + page.Host + "/device/confirm?action=" + answer)
}
