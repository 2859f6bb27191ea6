package integration

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/brine/brine/bus"
)

// It neither checks its servers nor tries another, so every request that meets a server which is down fails.
const haproxyConfig = `global
  stats socket ipv4@127.0.0.1:9999 level admin
defaults
  mode http
  retries 0
  timeout connect 5s
  timeout client 30s
  timeout server 30s
  option http-server-close
listen web
  bind /share/site.sock
`

// balance starts HAProxy before some servers, and constant requests to it.
func (h *host) balance(t *testing.T, servers []string) *traffic {
	config := haproxyConfig
	for _, id := range servers {
		config += fmt.Sprintf("  server %s %[1]s:8080\n", id)
	}
	h.write("haproxy.cfg", config)
	h.sh("install tools/lb /usr/local/bin; cp haproxy.cfg /etc/haproxy; systemctl start haproxy")
	return startTraffic(t, filepath.Join(h.share, "site.sock"))
}

// appSetup is the postinst of the site's package. It takes the server down, for as long as its host is held.
const appSetup = `systemctl stop nginx
while [ -e /share/hold-$(hostname) ]; do touch /share/held; sleep 0.1; done
echo "server { listen 8080; location / { return 200 VERSION; }
  location /health { if (-f /share/sick-$(hostname)) { return 500; } return 200; } }" >/etc/nginx/sites-enabled/default
systemctl enable --now nginx`

// A traffic is constant requests to a balancer.
type traffic struct {
	served, failed atomic.Int64
	last           atomic.Value // The latest answer.
}

func startTraffic(t *testing.T, socket string) *traffic {
	var tr traffic
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}
	client := http.Client{Transport: &http.Transport{DialContext: dial}}
	var sender sync.WaitGroup
	t.Cleanup(sender.Wait)
	sender.Go(func() {
		for tick := time.Tick(10 * time.Millisecond); t.Context().Err() == nil; <-tick {
			response, err := client.Get("http://site/")
			if err != nil {
				tr.failed.Add(1)
				continue
			}
			body, err := io.ReadAll(response.Body)
			if response.Body.Close() != nil || err != nil || response.StatusCode != http.StatusOK {
				tr.failed.Add(1)
				continue
			}
			tr.served.Add(1)
			tr.last.Store(string(body))
		}
	})
	return &tr
}

// publish adds a release of the site, and a kernel that comes as Debian's do: in a new package, behind a metapackage.
func (h *host) publish(version string) {
	h.write("postinst", strings.Replace(appSetup, "VERSION", version, 1))
	h.sh(strings.ReplaceAll(`mkdeb main app V '' "$(cat postinst)"
		mkdeb main linux-image-V V
		mkdeb main linux-image-test V 'Depends: linux-image-V'
		cp -r /srv/main .`, "V", version))
}

func (h *host) run(arguments string) *bus.Record {
	h.t.Helper()
	return start(h.t, h.command("brine run --out record "+arguments)).record(0)
}

// The master and two agents begin as the latest release, and all end as this one.
func TestHostsPatchNight(t *testing.T) {
	needHosts(t)
	web := []string{"web1", "web2", "web3"}
	l := bootLAN(t, t.TempDir(), append(web, "master", "lb01")...)
	master := l.hosts["master"]
	balancer := l.hosts["lb01"]
	l.offer("released")
	l.offer("current")

	// The released unit does not say when it is ready, so the manual's last line is repeated until it holds.
	install, status, _ := strings.Cut(manual(t, "Install"), "brine status")
	master.sh("mkdir first; cp current/brine_* released/brine-master_* first; cd first\n" + install)
	master.await("brine status" + status)
	token := master.sh("brine keys token --uses 5")
	master.enrol("released", "master", token, "{}")
	balancer.enrol("released", "master", token, "{}")
	for id, rack := range map[string]string{"web1": "r1", "web2": "r1", "web3": "r2"} {
		l.hosts[id].enrol("current", "master", token, "{role: web, env: prod, rack: "+rack+"}")
	}
	for id := range l.hosts {
		master.await("brine run " + id + " test.ping")
	}

	master.publish("1")
	master.run(`'*' cmd.run 'echo "deb [trusted=yes] copy:/share/main ./" >/etc/apt/sources.list'`)
	master.run(`'web*' pkg.install app refresh=true`)
	master.run(`-L web1,web2 pkg.install linux-image-test`)
	requests := balancer.balance(t, web)

	// The control: a reboot that is not drained does fail requests.
	expectCounts(t, master.run(`-L web1,web2 system.reboot if_required=true`), "2 ok")
	master.await(`brine run 'web*' http.query http://localhost:8080/health`)
	served := requests.served.Load()
	eventually(t, "the requests of that time are over", func() bool { return requests.served.Load() > served+10 })
	if requests.failed.Swap(0) == 0 {
		t.Fatal("no request failed while two of three servers rebooted")
	}
	const bootID = "cat /proc/sys/kernel/random/boot_id"
	boots := map[string]string{}
	for _, id := range web {
		boots[id] = l.hosts[id].sh(bootID)
	}

	master.publish("2")
	l.write("hold-web2", "")
	requests.served.Store(0)
	// The released master knows no cleanup, so the example's becomes its last call.
	master.sh(`sed -n '/cleanup:/{s/  cleanup:/-/;h;d};p;${g;p}' /usr/share/doc/brine/examples/patch.yaml >patch.yaml`)
	rollout := start(t, master.command("brine run --out record -f patch.yaml"))
	master.await("test -e held")
	master.sh("apt install -y ./current/brine-master_*")
	master.await("brine status | grep v0.2.0")
	must(t, os.Remove(filepath.Join(l.share, "hold-web2")))
	record := rollout.record(0)

	expectCounts(t, record, "3 ok")
	t.Logf("%d requests were served during the rollout", requests.served.Load())
	if requests.failed.Load() > 0 || requests.served.Load() < 100 || requests.last.Load() != "2" {
		t.Errorf("%d requests failed; the last answer is %v", requests.failed.Load(), requests.last.Load())
	}
	told := master.sh("xargs <lb.log")
	if told != "drain web1 enable web1 drain web2 enable web2 drain web3 enable web3" {
		t.Errorf("the balancer was told: %s", told)
	}
	for id, hasKernel := range map[string]bool{"web1": true, "web2": true, "web3": false} {
		h := l.hosts[id]
		upgrade := parse[map[string]map[string]string](t, string(record.Minions[id].Calls[1].Return))
		want := "map[app:map[new:2 old:1]]"
		if hasKernel {
			want = "map[app:map[new:2 old:1] linux-image-2:map[new:2 old:] linux-image-test:map[new:2 old:1]]"
		}
		got := fmt.Sprint(upgrade)
		rebooted := h.sh(bootID) != boots[id]
		if got != want || rebooted != hasKernel {
			t.Errorf("%s has upgraded %s; rebooted: %t", id, got, rebooted)
		}
		// The host itself can say which job has rebooted it, and for whom.
		const reboots = "journalctl --unit brine-minion --grep 'starting the reboot command'"
		log := h.sh(reboots + " | grep " + record.JID + " || true")
		if strings.Contains(log, `"user":"admin"`) != hasKernel {
			t.Errorf("%s has logged %q", id, log)
		}
	}

	master.sh("cp current/brine-minion_* /srv/main; mkdeb main index 1; cp -r /srv/main .")
	record = master.run(strings.TrimPrefix(manual(t, "Upgrade"), "brine run"))
	expectCounts(t, record, "5 ok")
	for _, id := range []string{"master", "lb01"} {
		got := fmt.Sprint(parse[any](t, string(record.Minions[id].Return)))
		if got != "map[brine-minion:map[new:0.2.0 old:0.1.0]]" {
			t.Errorf("%s has upgraded %s", id, got)
		}
		master.await("brine run " + id + " test.version | grep v0.2.0")
	}

	// The way back: the released agent finishes a call that this one has begun.
	master.sh("cp released/brine-minion_* /srv/main; mkdeb main index 2; cp -r /srv/main .")
	record = master.run("lb01 pkg.install brine-minion version=0.1.0 refresh=true")
	got := fmt.Sprint(parse[any](t, string(record.Minions["lb01"].Return)))
	if got != "map[brine-minion:map[new:0.1.0 old:0.2.0]]" {
		t.Errorf("lb01 has downgraded %s", got)
	}
	master.await("brine run lb01 test.version | grep v0.1.0")
}
