package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/brine/brine/bus"
)

const restartRollout = `tgt: web*
batch: 2
calls:
  - fun: cmd.run
    arg: ['lb drain "$BRINE_TARGET_ID"']
    run_on: lb01
    cleanup: {fun: cmd.run, arg: ['lb enable "$BRINE_TARGET_ID"'], run_on: lb01}
  - {fun: service.restart, arg: [nginx]}
  - {fun: http.query, arg: ['http://localhost:8080/health']}
`

var rackOf = map[string]string{"web1": "r1", "web2": "r1", "web3": "r2", "web4": "r2"}

// emptiedRacks takes the log of what the balancer was told, and counts how often a whole rack was out.
func (h *host) emptiedRacks() (count int) {
	drained := map[string]map[string]bool{"r1": {}, "r2": {}}
	for line := range strings.Lines(h.sh("cat lb.log; rm lb.log")) {
		verb, id, _ := strings.Cut(strings.TrimSpace(line), " ")
		rack := drained[rackOf[id]]
		rack[id] = true
		if verb == "enable" {
			delete(rack, id)
		}
		if len(rack) == 2 {
			count++
		}
	}
	return count
}

func (l *lan) killLeader() {
	status := parse[bus.Status](l.t, l.hosts["a"].sh("brine status --out json"))
	l.hosts[status.Leader].sh("systemctl kill --signal KILL brine-master")
}

func TestHostsKeepEachRackServing(t *testing.T) {
	needHosts(t)
	web := []string{"web1", "web2", "web3", "web4"}
	l := bootCluster(t, append(web, "lb01")...)
	master := l.hosts["a"]
	balancer := l.hosts["lb01"]
	token := master.sh("brine keys token --uses 5")
	for _, id := range append(web, "lb01") {
		l.hosts[id].enrol("current", "[a, b, c]", token, "{}")
		master.await("brine run " + id + " test.ping")
	}
	for id, rack := range rackOf {
		master.sh("brine minions pin " + id + " env=prod role=web rack=" + rack)
	}
	master.publish("1")
	master.run(`'*' cmd.run 'echo "deb [trusted=yes] copy:/share/main ./" >/etc/apt/sources.list'`)
	master.run(`'web*' pkg.install app refresh=true`)
	requests := balancer.balance(t, web)
	l.write("restart.yaml", restartRollout)

	// The control: with no policy, the second rollout alone takes out a whole rack.
	expectCounts(t, master.run("-f restart.yaml"), "4 ok")
	if master.emptiedRacks() == 0 {
		t.Fatal("no rack was out, even without a policy")
	}

	// Of four hosts, a quarter would leave nothing to the limit of a rack.
	master.sh(`cd /usr/share/doc/brine/examples
		sed 's/25%/75%/; s/mon01/lb01/' policies/production.yaml >/share/policy.yaml
		sed 's/timeout: 2m, interval: 2s, stable: 10s/timeout: 2s, interval: 0.2/' patch.yaml >/share/patch.yaml
		brine catalog apply /share/policy.yaml`)
	balancer.sh(`printf '#!/bin/sh\necho []\n' >/usr/local/bin/amtool; chmod +x /usr/local/bin/amtool`)
	master.publish("2")
	for _, name := range []string{"hold-web1", "hold-web2", "sick-web3"} {
		l.write(name, "")
	}
	served := requests.served.Load()
	eventually(t, "the control's requests are over", func() bool { return requests.served.Load() > served+10 })
	requests.failed.Store(0)

	patch := master.sh("brine run --async -f patch.yaml")
	master.await("rm held")
	restart := master.sh("brine run --async -f restart.yaml")
	master.await("grep 'drain web3' lb.log")
	for _, id := range []string{"web1", "web2"} {
		l.killLeader()
		must(t, os.Remove(filepath.Join(l.share, "hold-"+id)))
		master.await("brine status --all-up && grep 'enable " + id + "' lb.log")
	}
	l.killLeader()

	// The sick host is left drained, so neither rollout may take its neighbour.
	for _, jid := range []string{patch, restart} {
		master.await("brine jobs show " + jid + " | grep 'with rack=r2: cleanups are pending for web3'")
	}
	expectMatch(t, master.sh("brine cleanups list"), `web3 .* http.query has failed`)
	const outOfService = `exec 3<>/dev/tcp/127.0.0.1/9999; echo show stat >&3; grep DRAIN <&3 | cut -d, -f2`
	if got := balancer.sh("bash -c '" + outOfService + "'"); got != "web3" {
		t.Errorf("HAProxy has drained %q", got)
	}

	must(t, os.Remove(filepath.Join(l.share, "sick-web3")))
	master.sh("brine cleanups run 'web*' --check 'systemctl is-active nginx'")
	for _, jid := range []string{patch, restart} {
		record := start(t, master.command("brine jobs watch --out record "+jid)).record(1)
		expectCounts(t, record, "3 ok, 1 failed")
	}
	drained := balancer.sh("bash -c '" + outOfService + "'")
	if pending := master.sh("brine cleanups list --out json"); drained != "" || pending != "[]" {
		t.Errorf("in the end HAProxy has drained %q, and pending are %s", drained, pending)
	}
	t.Logf("%d requests were served", requests.served.Load()-served)
	if emptied := master.emptiedRacks(); emptied > 0 || requests.failed.Load() > 0 || requests.last.Load() != "2" {
		t.Errorf("a rack was out %d times, and %d requests failed; the last answer is %v",
			emptied, requests.failed.Load(), requests.last.Load())
	}
}
