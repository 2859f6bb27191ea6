package integration

import (
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"
)

// firstBlock returns the first block of code under a heading of the operations manual.
func firstBlock(t *testing.T, heading string) string {
	page, err := os.ReadFile("../docs/operations.md")
	must(t, err)
	_, section, found := strings.Cut(string(page), "# "+heading+"\n")
	block := regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindStringSubmatch(section)
	if !found || block == nil {
		t.Fatalf("the manual has no block under %q", heading)
	}
	return strings.ReplaceAll(block[1], "amd64", runtime.GOARCH)
}

var masterHosts = []string{"a", "b", "c"}

// bootCluster returns once three masters are up, as the manual sets them up, and some more hosts have booted.
func bootCluster(t *testing.T, others ...string) *lan {
	l := bootLAN(t, t.TempDir(), append(others, masterHosts...)...)
	l.offer("current")
	l.write("cluster.yaml", strings.ReplaceAll(firstBlock(t, "Three masters"), ".example.com", ""))
	install, _, _ := strings.Cut(firstBlock(t, "Install"), "\n")
	for _, name := range masterHosts {
		l.hosts[name].sh("cd current; " + install + `
			[ -e ../cluster.pem ] || brine-master keygen ../cluster.pem
			install -o brine -m 600 ../cluster.pem /etc/brine
			cat ../cluster.yaml >>/etc/brine/master.yaml
			systemctl enable --now brine-master`)
	}
	l.hosts["a"].await("brine status --all-up")
	return l
}

func TestHostsFollowTheManualToReplaceAndVerifyMasters(t *testing.T) {
	needHosts(t)
	l := bootCluster(t)
	l.hosts["a"].sh("brine users add kept --role read-only --profile-out /root/kept.yaml")
	for _, name := range masterHosts {
		l.hosts[name].sh(strings.ReplaceAll(firstBlock(t, "Replace a master"), "sleep 5", "sleep 0.5"))
	}
	expectMatch(t, l.hosts["b"].sh("brine users list"), "kept")
	expectMatch(t, l.hosts["c"].sh(firstBlock(t, "A damaged disk")), `is intact \(minions: 0, users: 2,`)
}
