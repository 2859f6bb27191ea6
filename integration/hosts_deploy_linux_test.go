package integration

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// A howTo runs the shell blocks of a page one after another, as a reader would.
type howTo struct {
	t      *testing.T
	host   *host
	blocks [][]string
}

// next runs the next block, which must end with a status. It returns stdout and stderr together.
func (h *howTo) next(status string, patterns ...string) string {
	h.t.Helper()
	block := h.blocks[0][1]
	h.blocks = h.blocks[1:]
	output := h.host.sh("cd ~/examples 2>/dev/null || true\nset +e\n(set -e\n" + block + ") 2>&1\necho status $?")
	for _, pattern := range append(patterns, "status "+status+`\s*$`) {
		expectMatch(h.t, output, pattern)
	}
	return output
}

func TestHostsFollowTheHowTosOfDeploying(t *testing.T) {
	needHosts(t)
	l := bootLAN(t, t.TempDir(), "web1", "web2")
	l.offer("current")
	web1, web2 := l.hosts["web1"], l.hosts["web2"]
	web1.sh("cd current\n" + manual(t, "Install"))
	token := web1.sh("brine keys token --uses 2")
	for _, h := range l.hosts {
		h.enrol("current", "web1", token, "{role: web}")
		h.sh("systemctl start nginx")
	}
	web1.await("brine run -L web1,web2 test.ping")
	page, err := os.ReadFile("../docs/deploying.md")
	must(t, err)
	doc := howTo{t, web1, regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(page), -1)}
	onBoth := func(script string) string {
		return strings.TrimSpace(web1.sh(script)) + " " + strings.TrimSpace(web2.sh(script))
	}
	expectOnBoth := func(script, want string) {
		t.Helper()
		if got := onBoth(script); got != want {
			t.Fatalf("%s gives %q, want %q", script, got, want)
		}
	}
	const (
		config  = "sha256sum </etc/nginx/nginx.conf"
		reloads = "journalctl --sync; journalctl -u nginx | grep -c Reloaded || true"
		shop    = "curl -fsS localhost:8080"
	)

	doc.next("0")
	doc.next("0", `nginx.workers +4 +web2`)
	packaged := onBoth(config)
	doc.next("0", `\+worker_processes 4;`, `\+\[hidden`, "2 would change")
	expectOnBoth(config, packaged)
	shown := doc.next("0", "2 ok; 2 changed")
	tokens := strings.Fields(onBoth(`grep -oE '[0-9a-f]{32}' /etc/nginx/nginx.conf`))
	if len(tokens) != 2 || tokens[0] == tokens[1] || strings.Contains(shown, tokens[0]) {
		t.Fatalf("the secrets are %v, and the run has shown\n%s", tokens, shown)
	}
	web1.sh("curl -fsS -H 'X-Token: " + tokens[0] + "' localhost:8080/status")
	doc.next("0", `-worker_processes 4;\s+\+worker_processes 2;`, "2 ok; 1 changed")
	expectOnBoth(reloads, "1 2")
	good := onBoth(config)
	doc.next("1", "validate refused", `"worker_processes" directive invalid value`)
	expectOnBoth(reloads, "1 2")
	doc.next("1", "put back /etc/nginx/nginx.conf", "1 failed: web1; 1 skipped: web2")
	expectOnBoth(config, good)
	web1.await(shop)

	doc.next("0")
	expectOnBoth(shop, "shop 1.0 shop 1.0")
	doc.next("0", `web1,web2 \(2 ok\)`, `\+/srv/shop/current -> releases/1.1`)
	expectOnBoth(shop, "shop 1.1 shop 1.1")
	doc.next("0")
	expectOnBoth(shop, "shop 1.0 shop 1.0")
	doc.next("1", "put back /srv/shop/current")
	expectOnBoth(shop, "shop 1.0 shop 1.0")

	doc.next("0")
	doc.next("0", `(?s)web2 \(1 ok\).*403`)
	doc.next("0", "Permission denied", `stats/web2: +"mode": "0600"`)
	doc.next("0", "extracted /srv/shop/releases/1.0/index.html")
	expectOnBoth(shop, "shop 1.0 shop 1.0")
	if len(doc.blocks) > 0 {
		t.Errorf("%d blocks of the page have not been run", len(doc.blocks))
	}
}
