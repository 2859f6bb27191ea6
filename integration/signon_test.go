package integration

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/go-jose/go-jose/v4"
	"github.com/nats-io/nkeys"
	"github.com/zitadel/oidc/v3/pkg/oidc"

	"github.com/brine/brine/bus"
)

// A signOnFleet has a master at url, whose provider knows u1 as ann of sre and u2 as bob@example.com of web.
type signOnFleet struct {
	*fleet
	provider *identityProvider
	url      string
}

func newSignOnFleet(t testing.TB, ids ...string) *signOnFleet {
	f := &signOnFleet{fleet: emptyFleet(t), url: "http://" + freeAddress()}
	f.provider = newIdentityProvider(t, f.url)
	f.provider.set("u1", "ann", "all", "sre")
	f.provider.set("u2", "bob@example.com", "web")
	f.startWith("")
	f.startMinions(ids...)
	return f
}

func (f *signOnFleet) startWith(config string) {
	flags := []string{"--auto-accept", "--http", strings.TrimPrefix(f.url, "http://")}
	f.startMaster(append(flags, f.provider.configure(f.fleet, config)...)...)
}

var shownLink = regexp.MustCompile(`(?m)^  (http://.*)\n`)

// awaitLink returns where a run of `brine login` sends its person.
func (p *process) awaitLink() (link string) {
	p.t.Helper()
	eventually(p.t, "a link is shown", func() bool { return shownLink.MatchString(p.stderr.String()) })
	return shownLink.FindStringSubmatch(p.stderr.String())[1]
}

// logIn runs `brine login` for the profile that [fleet.as] takes.
func (f *signOnFleet) logIn(profile, subject string) *process {
	f.t.Helper()
	login := f.as(profile, "login", f.url, "--device=false")
	newVisitor(f.t, "/nowhere").logIn(login.awaitLink(), subject)
	login.wait()
	return login
}

func (f *fleet) expectLastFailedLogin(cause string) {
	f.t.Helper()
	trail := strings.TrimSpace(f.brine("audit", "--action", "login.fail").expect(0))
	last := parse[bus.AuditEntry](f.t, trail[strings.LastIndex(trail, "\n")+1:])
	if !strings.Contains(last.Detail, cause) {
		f.t.Errorf("the last failed login is %q, and not for %q", last.Detail, cause)
	}
}

func TestPeopleHaveTheRightsOfTheirGroups(t *testing.T) {
	t.Parallel()
	f := newSignOnFleet(t, "web1", "db1")
	if said := f.logIn("bob", "u2").expect(0); !strings.Contains(said, "as bob_example.com (restricted) until") {
		t.Errorf("the login says %s", said)
	}
	f.as("bob", "run", "web1", "test.ping").expect(0)
	f.as("bob", "run", "db1", "test.ping").expect(77)
	f.brine("users", "edit", "bob_example.com", "--allow", "*:*").expectFailure(64, "comes by single sign-on")
	f.brine("users", "rotate", "bob_example.com", "--profile-out", "own.yaml").expectFailure(64, "single sign-on")
	token := f.apiToken("bob_example.com", "--expires", "90d")
	if token.Expires.After(time.Now().Add(8 * time.Hour)) {
		t.Errorf("a token outlasts the login, until %s", token.Expires)
	}

	// A new name changes nothing. A new role ends the earlier logins.
	f.provider.set("u2", "robert", "all")
	f.logIn("robert", "u2").expect(0)
	f.as("bob", "status").expectFailure(77, "this login has ended; run `brine login`")
	f.as("robert", "users", "list").expect(0)
	f.as("robert", "run", "web1", "test.ping").expectFailure(77, "user bob_example.com may not")

	f.provider.set("u2", "robert", "sales")
	f.logIn("bob", "u2").expectFailure(77, `its groups are ["sales"]`)
	f.expectLastFailedLogin("is in no group")
	f.as("robert", "status").expect(77)
	f.provider.set("u2", "robert", "web")
	f.logIn("bob", "u2").expect(0)

	f.provider.set("u3", "", "all")
	f.logIn("eve", "u3").expectFailure(77, "has sent no name")

	// Nobody becomes another user by having its name.
	f.provider.set("u3", "admin", "all")
	if said := f.logIn("eve", "u3").expect(0); !regexp.MustCompile(`as admin-\w{6} \(read-only`).MatchString(said) {
		t.Errorf("the login says %s", said)
	}
	f.expectAudit("_fleet users.add bob_example.com, _fleet users.edit bob_example.com, "+
		"_fleet users.edit bob_example.com, _fleet users.edit bob_example.com",
		"--user", "_fleet", "--action", "users.*", "--name", "bob*")

	// Logins outlive a crash, and follow the config.
	f.master.kill()
	f.write("oidc.yaml", strings.NewReplacer("web*:", "db*:", "all,", "others,").Replace(string(f.read("oidc.yaml"))))
	f.startMaster()
	f.awaitUp("db1", "web1")
	f.as("bob", "run", "db1", "test.ping").expect(0)
	f.as("bob", "run", "web1", "test.ping").expect(77)
	f.as("eve", "status").expect(77)
	f.master.stop()
	f.startMaster("--auto-accept")
	f.as("bob", "status").expect(77)
}

func TestJobsOutliveALoginButNotADisabling(t *testing.T) {
	t.Parallel()
	f := newSignOnFleet(t, "web1")
	f.apply("{kind: policy, name: two, tgt: web1, functions: [cmd.run], approvals: {count: 1}}")
	f.logIn("laptop", "u1").expect(0)
	f.provider.set("u1", "anna", "sre")
	f.logIn("desk", "u1").expect(0)
	submit := func(profile string) string {
		return strings.TrimSpace(f.as(profile, "run", "--async", "web1", "cmd.run", "true").expect(0))
	}
	first := submit("laptop")
	f.as("desk", "jobs", "approve", first, "--yes").expectFailure(77, "is by ann, who cannot approve")

	copied := f.write("copy.yaml", string(f.read("laptop.yaml")))
	f.as("laptop", "logout").expect(0)
	if _, err := os.Stat(f.path("laptop.yaml")); err == nil {
		t.Error("the profile is still there")
	}
	f.brine("status", "--profile", copied).expect(77)
	second := submit("desk")
	f.brine("users", "revoke", "ann").expect(0)
	f.as("desk", "status").expect(77)

	f.master.stop()
	f.startWith("lifetime: 3s")
	f.logIn("laptop", "u1").expect(0)
	f.as("laptop", "events").expectFailure(77, "this login has ended")
	f.brine("jobs", "approve", first, "--yes").expect(0)
	f.brine("jobs", "watch", first).expect(0)

	f.master.stop()
	f.startWith("")
	f.logIn("laptop", "u1").expect(0)
	f.apiToken("ann")
	f.brine("users", "disable", "ann").expect(0)
	f.brine("jobs", "watch", second).expect(4)
	f.logIn("laptop", "u1").expectFailure(77, "user ann is disabled")
	f.brine("users", "enable", "ann").expect(0)
	f.as("laptop", "status").expect(77)
	if users := f.brine("users", "list").expect(0); strings.Contains(users, "TOKENS") {
		t.Errorf("a token has outlasted the disabling:\n%s", users)
	}
	f.logIn("laptop", "u1").expect(0)
}

func TestDeviceCodeLogsInOnAClusterAndOutlivesItsLeader(t *testing.T) {
	t.Parallel()
	c := emptyFleet(t).asCluster()
	provider := newIdentityProvider(t)
	provider.set("u1", "ann", "sre")
	start(t, c.command("brine-master", "keygen", "cluster.pem")).expect(0)
	addresses := map[string]string{}
	for _, name := range c.names {
		addresses[name] = freeAddress()
		c.startMember(name, append(provider.configure(c.fleet, ""), "--http", addresses[name])...)
	}
	eventually(t, "the profile has every master", func() bool { return len(c.profile().Masters) == 3 })
	c.connect()
	c.awaitAllUp()
	url := "https://" + addresses[c.followers()[0]]
	c.as("ann", "login", url).expectFailure(69, "give --master-fingerprint")
	c.as("ann", "login", url, "--master-fingerprint", bus.Fingerprint(nil)).
		expectFailure(69, "wrong master fingerprint")
	c.as("master/admin", "login", url).expectFailure(64, "is the profile of the local user admin")

	pin := []string{"login", url, "--master-fingerprint", c.rotate("status").New}
	denied := c.as("eve", pin...)
	login := c.as("ann", pin...)
	newVisitor(t, "/nowhere").confirm(denied.awaitLink(), "u1", "denied")
	newVisitor(t, "/nowhere").confirm(login.awaitLink(), "u1", "allowed")
	denied.expectFailure(77, "access_denied")
	login.expect(0)

	leader := c.awaitLeader()
	c.masters[leader].kill()
	c.awaitLeader(leader)
	c.as("ann", "users", "list").expect(0)
	c.as("ann", "logout").expect(0) // It trusts the certificate by the profile's CA.
	c.expectAudit("ann login, ann logout", "--user", "ann")
}

func TestLocalUsersWorkWhileTheProviderHangsOrIsDown(t *testing.T) {
	t.Parallel()
	f := newSignOnFleet(t, "web1")
	f.logIn("ann", "u1").expect(0)
	f.provider.hangs.Store(true)
	stuck := f.as("bob", "login", f.url, "--device")
	body := fmt.Sprintf(`{"name": "admin", "token": %q}`, f.apiToken("admin").Token)
	if _, refusal := postJSON[struct{}](t, f.url+"/ui/login", json.RawMessage(body)); refusal != "" {
		t.Errorf("a local user is refused: %s", refusal)
	}
	stuck.kill()

	must(t, f.provider.server.Listener.Close())
	f.master.stop()
	f.startWith("")
	f.as("bob", "login", f.url).expectFailure(69, "the provider cannot be used")
	f.awaitUp("web1")
	f.as("ann", "run", "web1", "test.ping").expect(0)
	f.apiToken("ann")
	f.as("ann", "logout").expect(0)
	if users, err := f.client.Users(t.Context()); err != nil || len(users[1].Tokens) > 0 {
		t.Errorf("a token has outlasted the last login: %+v (%v)", users, err)
	}
}

func postJSON[Reply any](t testing.TB, url string, body any) (reply Reply, refusal string) {
	t.Helper()
	data, err := json.Marshal(body)
	must(t, err)
	response, err := http.Post(url, "application/json", bytes.NewReader(data)) //nolint:gosec // It is our master.
	must(t, err)
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		var e bus.Error
		must(t, json.NewDecoder(response.Body).Decode(&e))
		return reply, e.Message
	}
	must(t, json.NewDecoder(response.Body).Decode(&reply))
	return reply, ""
}

// prove logs u1 in at the provider, and returns what a master has yet to be given.
func (f *signOnFleet) prove() bus.SignOnProof {
	started, _ := postJSON[bus.SignOnStart](f.t, f.url+bus.RouteSignOnStart, bus.SignOnRequest{})
	back := newVisitor(f.t, bus.RouteSignOnCallback).logIn(started.URL, "u1")
	return bus.SignOnProof{Verifier: started.Verifier, Query: back.RawQuery}
}

// finish presents a proof with a new key, and returns the refusal.
func (f *signOnFleet) finish(proof bus.SignOnProof) string {
	key, _ := nkeys.CreateUser()
	signature, _ := key.Sign([]byte(bus.RouteSignOnFinish))
	request := bus.SignOnFinish{SignOnProof: proof}
	request.Key, _ = key.PublicKey()
	request.Signature = base64.StdEncoding.EncodeToString(signature)
	_, refusal := postJSON[bus.SignOnResult](f.t, f.url+bus.RouteSignOnFinish, request)
	return refusal
}

func (f *signOnFleet) expectRefused(proof bus.SignOnProof, cause string) {
	f.t.Helper()
	if refusal := f.finish(proof); !strings.Contains(refusal, cause) {
		f.t.Errorf("the refusal is %q, and not for %q", refusal, cause)
	}
	f.expectLastFailedLogin(cause)
}

// forge has the provider's ID tokens changed, and signed again. With no key they are not signed.
func (p *identityProvider) forge(key jose.SigningKey, change func(*oidc.IDTokenClaims)) {
	p.tamper.Store(new(func(genuine string) string {
		var claims oidc.IDTokenClaims
		_, _ = oidc.ParseToken(genuine, &claims)
		claims.Claims = nil
		change(&claims)
		payload, _ := json.Marshal(&claims)
		if key.Key == nil {
			encode := base64.RawURLEncoding.EncodeToString
			return encode([]byte(`{"alg":"none"}`)) + "." + encode(payload) + "."
		}
		signer, _ := jose.NewSigner(key, nil)
		signed, _ := signer.Sign(payload)
		forged, _ := signed.CompactSerialize()
		return forged
	}))
}

func TestBadTokensStatesAndCodesAreRefusedAndAudited(t *testing.T) {
	t.Parallel()
	f := newSignOnFleet(t)
	keyOf := func(p *identityProvider) jose.SigningKey {
		key, err := p.SigningKey(t.Context())
		must(t, err)
		return jose.SigningKey{Algorithm: jose.RS256, Key: key.Key()}
	}
	own := keyOf(f.provider)
	keep := func(*oidc.IDTokenClaims) {}
	for _, c := range []struct {
		key    jose.SigningKey
		change func(*oidc.IDTokenClaims)
		cause  string
	}{
		{own, func(c *oidc.IDTokenClaims) { c.Issuer += "/other" }, "issued by a different provider"},
		{own, func(c *oidc.IDTokenClaims) { c.Audience = []string{"other"} }, "expected audience"},
		{own, func(c *oidc.IDTokenClaims) { c.AuthorizedParty = "other" }, "issued to another client"},
		{own, func(c *oidc.IDTokenClaims) { c.Nonce = "other" }, "nonce of another login"},
		{own, func(c *oidc.IDTokenClaims) { c.Nonce = "" }, "nonce of another login"},
		{own, func(c *oidc.IDTokenClaims) { c.Expiration = 1 }, "token is expired"},
		{own, func(c *oidc.IDTokenClaims) { c.Subject = "u2" }, "user info is of another subject"},
		{keyOf(newIdentityProvider(t)), keep, "failed to verify signature"},
		{jose.SigningKey{Algorithm: jose.PS256, Key: own.Key}, keep, `signature algorithm "PS256"`},
		{jose.SigningKey{Algorithm: jose.HS256, Key: make([]byte, 32)}, keep, `signature algorithm "HS256"`},
		{jose.SigningKey{}, keep, `signature algorithm "none"`},
	} {
		f.provider.forge(c.key, c.change)
		f.expectRefused(f.prove(), c.cause)
	}
	f.expectAudit("", "--user", "ann")

	f.provider.forge(own, keep) // The control: so the forging itself is not what was refused.
	proof, other := f.prove(), f.prove()
	f.expectRefused(bus.SignOnProof{Verifier: other.Verifier, Query: proof.Query}, "the state is not that")
	code := regexp.MustCompile(`code=[^&]*`)
	injected := code.ReplaceAllString(other.Query, code.FindString(proof.Query))
	f.provider.tamper.Store(nil)
	f.expectRefused(bus.SignOnProof{Verifier: other.Verifier, Query: injected}, "invalid code_verifier")
	f.provider.forge(own, keep)
	if refusal := f.finish(proof); refusal != "" {
		t.Fatalf("a good login is refused: %s", refusal)
	}
	f.provider.tamper.Store(nil)
	f.expectRefused(proof, "invalid_grant")

	// This provider would take a device code twice.
	device, _ := postJSON[bus.SignOnStart](t, f.url+bus.RouteSignOnStart, bus.SignOnRequest{Device: true})
	newVisitor(t, "/nowhere").confirm(device.URL, "u1", "allowed")
	if refusal := f.finish(bus.SignOnProof{DeviceCode: device.DeviceCode}); refusal != "" {
		t.Fatalf("a good device code is refused: %s", refusal)
	}
	f.expectRefused(bus.SignOnProof{DeviceCode: device.DeviceCode}, "this code has been used")
	must(t, f.provider.StoreDeviceAuthorization(t.Context(), "brine", "old", "OLD", time.Unix(1, 0), nil))
	f.expectRefused(bus.SignOnProof{DeviceCode: "old"}, "expired_token")
	f.expectAudit("ann login, ann login", "--user", "ann")
}

func (b *browser) logInAtProvider(subject string) {
	b.t.Helper()
	b.do(chromedp.SendKeys("#username", subject), chromedp.SendKeys("#password", password), chromedp.Click("button"))
}

func testBrowserSignsOnToTheDashboardAndTheCLI(t *testing.T) {
	b := newBrowser(t)
	f := newSignOnFleet(t, "web1")
	b.do(chromedp.Navigate(f.url + "/ui/#/signon?code=planted&state=other.0"))
	b.await(".fault", "*The state is not that of a login which was started here*")

	b.visit("minions")
	b.click("button", "Log in with single sign-on")
	b.logInAtProvider("u2")
	b.do(chromedp.WaitVisible("nav"))
	b.await("nav a[aria-current]", "Minions")
	b.await("main", "*web1*")
	b.await("#bar button", "Log out bob_example.com")
	f.brine("users", "disable", "bob_example.com").expect(0)
	b.await(".fault", "Your session has ended.")

	login := f.as("ann", "login", f.url, "--device=false")
	b.do(chromedp.Navigate(login.awaitLink()))
	b.logInAtProvider("u1")
	b.do(chromedp.WaitVisible("pre"))
	b.await("pre", "*Brine knows you as ann*")
	login.expect(0)
	f.as("ann", "run", "web1", "test.ping").expect(0)
}
