package integration

import (
	"bufio"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
)

func (f *fleet) joinToken(flags ...string) string {
	return strings.TrimSpace(f.brine(append([]string{"keys", "token"}, flags...)...).expect(0))
}

// farProfile writes the admin's profile for [fleet.as], with other ways to the masters.
func (f *fleet) farProfile(name, master, proxy string) {
	profile := f.profile()
	profile.Masters = []string{master}
	profile.Proxy = proxy
	f.write(name+".yaml", string(profile.YAML("")))
}

func TestMinionsAndTheCLIWorkBehindSquidAndNginx(t *testing.T) {
	t.Parallel()
	f, plain := newWebFleet(t)
	front := freeAddress()
	f.startNginx("proxies.md", front, strings.TrimPrefix(plain, "http://"))
	squid := startSquid(t, front, f.address)
	proxy := "http://" + proxyLogin + "@" + squid
	url := "wss://" + front
	token := f.joinToken("--uses", "3")
	f.startMinion("both", "--master", url, "--proxy", proxy, "--token", token)
	f.startMinion("proxied", "--proxy", proxy, "--token", token)
	f.startMinion("plain", "--master", "ws"+strings.TrimPrefix(plain, "http")+"/bus", "--token", token)
	f.awaitUp("both", "proxied", "plain")

	f.farProfile("far", url, proxy)
	content := strings.Repeat(rand.Text(), 200_000)
	f.as("far", "run", "--file", f.write("big", content), "both", "cp.get_file", "big", f.path("copy")).expect(0)
	back := f.as("far", "run", "--out", "record", "both", "cmd.run", "cat "+f.path("copy")).record(0)
	if got := string(back.Minions["both"].Return); got != `"`+content+`"` {
		t.Errorf("%d bytes have come back, or others, of %d", len(got), len(content))
	}
	f.sendEvent("both", "hello").expect(0)

	f.master.kill()
	f.startMaster()
	f.awaitUp("both", "proxied", "plain")
	f.brine("keys", "delete", "both").expect(0)
	f.minions["both"].awaitLog("takes only minions with a valid token") // It is used up.

	f.farProfile("far", url, "http://brine:wrong@"+squid)
	f.as("far", "status").expectFailure(69, `with "407 Proxy Authentication Required"; check the user and the password`)
	f.startMinion("barred", "--master", freeAddress(), "--proxy", proxy).awaitLog("403 Forbidden")
	for id, minion := range f.minions {
		if log := minion.stderr.String(); strings.Contains(log, "p%40ss") || strings.Contains(log, proxyPassword) {
			t.Errorf("%s has logged the proxy's password: %s", id, log)
		}
	}
}

func TestPinHoldsThroughAProxyThatEndsTLS(t *testing.T) {
	t.Parallel()
	f, own := newWebFleet(t)
	other, impostor := newWebFleet(t)
	front := freeAddress()
	nginx := f.startNginx("proxies.md", front, strings.TrimPrefix(own, "http://"))
	f.startMinion("a", "--master", "wss://"+front, "--token", f.joinToken())
	f.awaitUp("a")
	nginx.kill()
	f.startNginx("proxies.md", front, strings.TrimPrefix(impostor, "http://"))
	f.minions["a"].awaitLog("wrong master fingerprint")
	other.expectKeys("")
}

func TestBatchThroughTunnelsOutlivesItsLeader(t *testing.T) {
	t.Parallel()
	c, urls := newWebCluster(t)
	var ports []string
	for _, url := range urls {
		ports = append(ports, strings.TrimPrefix(url, "http://"))
	}
	front := freeAddress()
	c.startNginx("proxies.md", front, ports...)
	ids := names(6)
	token := c.joinToken("--uses", "6")
	for _, id := range ids {
		c.startMinion(id, "--master", "wss://"+front, "--token", token)
	}
	c.awaitUp(ids...)
	c.awaitAllUp()
	r := c.startRollout(3)
	leader := c.awaitLeader()
	c.masters[leader].kill()
	r.finish()
	if known := string(c.read(ids[0] + "/masters.json")); strings.Contains(known, "127.0.0.1") {
		t.Errorf("a minion has learnt addresses that it cannot reach: %s", known)
	}
}

func TestOnlyATokenEnrolsByTheHTTPPort(t *testing.T) {
	t.Parallel()
	f, url := newWebFleet(t) // It accepts any key at its own port.
	url = "ws" + strings.TrimPrefix(url, "http") + bus.RouteTunnel
	f.startMinion("a", "--master", url).expectFailure(64, "a new minion needs a token")
	f.startMinion("a", "--master", url, "--master-fingerprint", f.rotate("status").New).
		awaitLog("takes only minions with a valid token")
	f.minions["a"].kill()
	f.expectAudit("_fleet keys.enrol a forbidden", "--action", "keys.*")

	f.farProfile("far", url, "")
	profile, err := client.LoadProfile(f.path("far.yaml"))
	must(t, err)
	endpoint, err := profile.Endpoint()
	must(t, err)
	admin := endpoint.Key
	endpoint.Key, _ = nkeys.CreateUser()
	endpoint.Role = bus.RoleEnrol
	nc, err := endpoint.Dial(t.Context(), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	must(t, err)
	defer nc.Close()
	public, _ := endpoint.Key.PublicKey()
	ask, _ := bus.EnrolSubjects(public)
	must(t, nc.Publish(ask, []byte(`{"v": 1, "id": "b"}`)))
	must(t, nc.Flush())
	if !strings.Contains(fmt.Sprint(nc.LastError()), "Permissions Violation") {
		t.Errorf("the subject of the master's own port is open: %v", nc.LastError())
	}
	f.expectKeys("")

	// Not even the admin's key is taken without the inner TLS.
	socket, _, err := websocket.Dial(t.Context(), url, nil) //nolint:bodyclose // The socket has it.
	must(t, err)
	defer func() { _ = socket.CloseNow() }()
	conn := websocket.NetConn(t.Context(), socket, websocket.MessageBinary)
	lines := bufio.NewScanner(conn)
	lines.Scan()
	if strings.Contains(lines.Text(), "127.0.0.1") {
		t.Errorf("the greeting has an address: %s", lines.Text())
	}
	signature, _ := admin.Sign([]byte(parse[struct{ Nonce string }](t, lines.Text()[len("INFO "):]).Nonce))
	public, _ = admin.PublicKey()
	fmt.Fprintf(conn, "CONNECT {\"nkey\": %q, \"sig\": %q}\r\nPING\r\n",
		public, base64.RawURLEncoding.EncodeToString(signature))
	if lines.Scan(); !strings.Contains(lines.Text(), "Authorization Violation") {
		t.Errorf("the answer is %q", lines.Text())
	}
}

func TestStrangersAreLimitedByAddressAndTunnelsLeavePagesAlone(t *testing.T) {
	t.Parallel()
	f, address := emptyFleet(t), freeAddress()
	f.startMaster("--http", address, "--config", f.write("master.yaml", "http_proxies: [127.0.0.0/8]"))
	url := "ws://" + address + bus.RouteTunnel
	knock := func(from string) (status int) {
		options := &websocket.DialOptions{HTTPHeader: http.Header{"X-Forwarded-For": {"forged, 192.0.2.99, " + from}}}
		socket, response, err := websocket.Dial(t.Context(), url, options) //nolint:bodyclose // The socket has it.
		if err == nil {
			t.Cleanup(func() { _ = socket.CloseNow() })
		} else if response == nil {
			t.Fatal(err)
		}
		return response.StatusCode
	}
	// These are more than the port takes for pages.
	for host := range 5 {
		from := fmt.Sprint("192.0.2.", host)
		for i := range 256 {
			if status := knock(from); status != http.StatusSwitchingProtocols {
				t.Fatalf("tunnel %d from %s gets %d", i, from, status)
			}
		}
		if status := knock(from); status != http.StatusTooManyRequests {
			t.Errorf("one too many from %s gets %d", from, status)
		}
	}
	f.startMinion("a", "--master", url, "--token", f.joinToken())
	f.awaitUp("a")
	if _, refusal := postJSON[struct{}](t, "http://"+address+"/ui/login", struct{}{}); refusal == "" {
		t.Error("an empty login is taken")
	}
}
