package integration

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/brine/brine/bus"
)

// newWebFleet is [newFleet] with an HTTP address, whose URL it returns.
func newWebFleet(t testing.TB, ids ...string) (*fleet, string) {
	f, address := emptyFleet(t), freeAddress()
	f.startMaster("--auto-accept", "--http", address)
	f.startMinions(ids...)
	return f, "http://" + address
}

// newWebCluster returns each master's URL too.
func newWebCluster(t testing.TB, flags ...string) (*cluster, map[string]string) {
	c := emptyFleet(t).asCluster()
	urls := map[string]string{}
	start(t, c.command("brine-master", "keygen", "cluster.pem")).expect(0)
	for _, name := range c.names {
		address := freeAddress()
		c.startMember(name, append([]string{"--http", address}, flags...)...)
		urls[name] = "http://" + address
	}
	eventually(t, "the profile has every master", func() bool { return len(c.profile().Masters) == 3 })
	c.connect()
	return c, urls
}

func (f *fleet) apiToken(user string, flags ...string) bus.APIToken {
	f.t.Helper()
	args := append([]string{"users", "token", user, "--out", "json"}, flags...)
	return parse[bus.APIToken](f.t, f.brine(args...).expect(0))
}

// A caller makes HTTP requests, each with the same headers.
type caller struct {
	t       testing.TB
	url     string
	client  *http.Client
	headers map[string]string
}

type response struct {
	status int
	header http.Header
	body   string
}

func callerOf(t testing.TB, url string) caller {
	noRedirect := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return caller{t: t, url: url, client: &http.Client{CheckRedirect: noRedirect}}
}

func (c caller) with(name, value string) caller {
	headers := map[string]string{name: value}
	for name, value := range c.headers {
		if _, set := headers[name]; !set {
			headers[name] = value
		}
	}
	c.headers = headers
	return c
}

// open returns once the headers have come. The body is closed when the test ends.
func (c caller) open(method, path, body string) (response, io.Reader) {
	c.t.Helper()
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.url+path, strings.NewReader(body))
	must(c.t, err)
	for name, value := range c.headers {
		request.Header.Set(name, value)
	}
	got, err := c.client.Do(request)
	must(c.t, err)
	c.t.Cleanup(func() { _ = got.Body.Close() })
	return response{status: got.StatusCode, header: got.Header}, got.Body
}

func (c caller) do(method, path, body string) response {
	c.t.Helper()
	r, reader := c.open(method, path, body)
	all, err := io.ReadAll(reader)
	must(c.t, err)
	r.body = strings.TrimSpace(string(all))
	return r
}

// expect makes a request like "POST /run", and checks its status and a part of its body.
func (c caller) expect(route, body string, status int, part string) response {
	c.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	r := c.do(method, path, body)
	if r.status != status || !strings.Contains(r.body, part) {
		c.t.Errorf("%s %.200s\nanswers %d %.600s\nand not %d with %s", route, body, r.status, r.body, status, part)
	}
	return r
}

func get(t testing.TB, url string) (status int, text string) {
	t.Helper()
	r := callerOf(t, url).do(http.MethodGet, "", "")
	return r.status, r.body + "\n"
}

// logIn returns a caller with a session of salt-api.
func (c caller) logIn(user string, token bus.APIToken) caller {
	c.t.Helper()
	body := fmt.Sprintf(`{"username": %q, "password": %q, "eauth": "pam"}`, user, token.Token)
	r := c.expect("POST /login", body, 200, `"user":"`+user+`"`)
	return c.with("X-Auth-Token", r.header.Get("X-Auth-Token"))
}

func TestTokensAndSessionsEnd(t *testing.T) {
	t.Parallel()
	f, url := newWebFleet(t)
	stranger := callerOf(t, url)
	f.addUser("ann", "--allow", "web*:test.*")
	first := f.apiToken("ann", "--expires", "1h")
	second := parse[bus.APIToken](t, f.as("ann", "users", "token", "ann", "--out", "json").expect(0))
	f.as("ann", "users", "token", "admin").expect(77)
	f.as("ann", "users", "revoke", "admin").expect(77)
	users := f.brine("users", "list").expect(0)
	if !strings.Contains(users, first.ID+" "+second.ID) || first.Expires.IsZero() || !second.Expires.IsZero() {
		t.Errorf("with %+v and %+v the users are\n%s", first, second, users)
	}
	stranger.expect("GET /jobs", "", 401, "log in")
	stranger.expect("POST /login", "username=admin&password="+first.Token, 401, "brine users token")
	stranger.with("X-Auth-Token", first.Token).expect("GET /jobs", "", 401, "")
	loggedOut := stranger.logIn("ann", first)
	byFirst := stranger.logIn("ann", first)
	bySecond := stranger.logIn("ann", second)
	stranger.expect("POST /login", "username=ann&password="+byFirst.headers["X-Auth-Token"], 401, "")

	_, events := loggedOut.open(http.MethodGet, "/events", "")
	loggedOut.expect("POST /logout", "", 200, "cleared")
	if _, err := io.ReadAll(events); err != nil {
		t.Errorf("the stream of a session that has ended breaks: %v", err)
	}
	f.master.kill()
	f.startMaster()
	loggedOut.expect("GET /jobs", "", 401, "")
	byFirst.expect("GET /jobs", "", 200, "")
	f.brine("users", "revoke", "ann", first.ID).expect(0)
	byFirst.expect("GET /jobs", "", 401, "")
	stranger.expect("POST /login", "username=ann&password="+first.Token, 401, "")
	bySecond.expect("GET /jobs", "", 200, "")

	f.brine("users", "remove", "ann").expect(0)
	f.brine("users", "add", "ann", "--role", "admin", "--profile-out", "later.yaml").expect(0)
	bySecond.expect("GET /jobs", "", 401, "")
	stranger.expect("POST /login", "username=ann&password="+second.Token, 401, "")
	f.expectAudit("ann login, ann login, ann login", "--action", "login")

	kept := f.apiToken("admin")
	session := stranger.logIn("admin", kept)
	f.maintain("backup", "backup.gz", "--data-dir", "master").expect(0)
	backup := unzip(t, f.read("backup.gz"))
	for _, secret := range []string{kept.Token, session.headers["X-Auth-Token"]} {
		if strings.Contains(backup+f.master.stderr.String(), secret) {
			t.Errorf("the master has stored or logged the secret %s", secret)
		}
	}
	f.master.stop()
	must(t, os.RemoveAll(f.path("master")))
	f.maintain("restore", "backup.gz", "--data-dir", "master").expect(0)
	f.startMaster()
	stranger.logIn("admin", kept)
}

func TestLinkWorksOnceAndItsCookieIsNotEnough(t *testing.T) {
	t.Parallel()
	f, url := newWebFleet(t)
	f.addUser("viewer", "--role", "read-only")
	base, secret, _ := strings.Cut(strings.TrimSpace(f.as("viewer", "ui").expect(0)), "/ui/#/login/")
	if base != url {
		t.Fatalf("the link is to %s", base)
	}
	stranger := callerOf(t, url)
	link := fmt.Sprintf(`{"link": %q}`, secret)
	stranger.expect("POST /login", "username=viewer&password="+secret, 401, "")
	r := stranger.expect("POST /ui/login", link, 200, `"role":"read-only"`)
	stranger.expect("POST /ui/login", link, 401, "has been used")
	cookie, err := http.ParseSetCookie(r.header.Get("Set-Cookie"))
	must(t, err)
	if !cookie.HttpOnly || cookie.SameSite != http.SameSiteStrictMode {
		t.Errorf("the cookie is %v", cookie)
	}
	proof := parse[struct{ Proof string }](t, r.body).Proof
	withCookie := stranger.with("Cookie", cookie.Name+"="+cookie.Value)
	withCookie.expect("POST /ui/do/minions", "{}", 401, "")
	stranger.with("Brine-Proof", proof).expect("POST /ui/do/minions", "{}", 401, "")
	page := withCookie.with("Brine-Proof", proof)
	page.expect("POST /ui/do/minions", "{}", 200, "items")
	stranger.with("X-Auth-Token", cookie.Value+proof).expect("GET /jobs", "", 401, "")
	page.expect("POST /ui/do/accept", `{"match": "*"}`, 403, "user viewer may not use keys.accept")
	page.with("Sec-Fetch-Site", "same-site").expect("POST /ui/do/minions", "{}", 403, "cross-origin")
	policy := stranger.expect("GET /ui/", "", 200, "<title>Brine").header.Get("Content-Security-Policy")
	if !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") ||
		!strings.Contains(policy, "trusted-types 'none'") {
		t.Errorf("the policy is %s", policy)
	}
	f.brine("users", "revoke", "viewer").expect(0)
	page.expect("POST /ui/do/minions", "{}", 401, "")
}

func TestHTTPLimits(t *testing.T) {
	t.Parallel()
	f, url := newWebFleet(t, "a")
	stranger := callerOf(t, url)
	token := f.apiToken("admin")
	admin := stranger.logIn("admin", token)
	const ping = "client=local&tgt=a&fun=test.ping"
	withCookie := stranger.with("Cookie", "session_id="+admin.headers["X-Auth-Token"])
	withCookie.with("Origin", "http://elsewhere.example").expect("POST /", ping, 403, "cross-origin")
	if jids := f.jids(); len(jids) > 0 {
		t.Errorf("another site has started %v", jids)
	}
	withCookie.expect("POST /", ping, 200, `{"a":true}`)
	stranger.expect("POST /login", "password="+strings.Repeat("x", 1<<20), 413, "larger than 1024 KiB")
	eventually(t, "guesses are turned away", func() bool {
		r := stranger.do(http.MethodPost, "/run", ping+"&username=admin&password=guess")
		return r.status == http.StatusTooManyRequests
	})
	admin.expect("POST /", ping, 200, `{"a":true}`)
	eventually(t, "the right token works again", func() bool {
		return stranger.do(http.MethodPost, "/login", "username=admin&password="+token.Token).status == http.StatusOK
	})
}

func trusting(c caller, certificates []byte) caller {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificates)
	config := &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	c.client = &http.Client{Transport: &http.Transport{TLSClientConfig: config}}
	return c
}

func TestHTTPWithTLS(t *testing.T) {
	t.Parallel()
	f, url := newWebFleet(t)
	secure := strings.Replace(url, "http:", "https:", 1)
	token := f.apiToken("admin")
	trusting(callerOf(t, secure), []byte(f.profile().CA)).logIn("admin", token)

	source := httptest.NewTLSServer(nil) // Only for its certificate.
	source.Close()
	key, err := x509.MarshalPKCS8PrivateKey(source.TLS.Certificates[0].PrivateKey)
	must(t, err)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: source.Certificate().Raw})
	f.master.stop()
	f.startMaster(append(f.flags, "--http-cert", f.write("cert.pem", string(certificate)),
		"--http-key", f.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))))...)
	login := "username=admin&password=" + token.Token
	cookie := trusting(callerOf(t, secure), certificate).expect("POST /login", login, 200, "").header.Get("Set-Cookie")
	if !strings.Contains(cookie, "; Secure") {
		t.Errorf("the cookie is %s", cookie)
	}
	if link := f.brine("ui").expect(0); !strings.HasPrefix(link, secure+"/ui/") {
		t.Errorf("the link is %s", link)
	}
	plain := callerOf(t, url)
	plain.expect("POST /login", login, 400, "needs TLS")
	plain.with("Accept", "text/html").expect("GET /ui/", "", 302, secure+"/ui/")
	plain.expect("GET /metrics", "", 200, "brine_leader 1")
	plain.expect("GET /readyz", "", 200, "leads")
}

func TestDevPrintsALinkThatLogsIn(t *testing.T) {
	t.Parallel()
	dev := emptyFleet(t).brine("dev", "--minions", "1", "--out", "json")
	dev.awaitLog("Ctrl-C stops them")
	dev.awaitOutput("}")
	link := parse[struct{ Link string }](t, dev.stdout.String()).Link
	url, secret, _ := strings.Cut(link, "/ui/#/login/")
	if !strings.HasPrefix(url, "http://127.0.0.1:") || !strings.Contains(dev.stderr.String(), link) {
		t.Fatalf("the link is %s, and it says\n%s", link, &dev.stderr)
	}
	callerOf(t, url).expect("POST /ui/login", fmt.Sprintf(`{"link": %q}`, secret), 200, `"user":"admin"`)
	dev.stop()
}
