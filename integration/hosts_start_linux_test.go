package integration

import (
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"
)

func TestHostsFollowGettingStarted(t *testing.T) {
	needHosts(t)
	page, err := os.ReadFile("../docs/getting-started.md")
	must(t, err)
	blocks := regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	next := func() string {
		if len(blocks) == 0 {
			t.Fatal("the page has fewer blocks than this test follows")
		}
		text := blocks[0][1]
		blocks = blocks[1:]
		return strings.ReplaceAll(text, "amd64", runtime.GOARCH)
	}
	l := bootLAN(t, t.TempDir(), "master", "web1", "web2", "web3")
	l.offer("current")
	master := l.hosts["master"]

	printed := strings.Fields(master.sh("cd current\n" + next()))
	token := printed[len(printed)-1]
	install := next()
	config := next()
	grains := next()
	enable := next()
	l.write("minion.yaml", strings.Replace(config, "TOKEN", token, 1))
	for id, rack := range map[string]string{"web1": "a", "web2": "a", "web3": "b"} {
		l.write("grains.yaml", strings.Replace(grains, "rack: a", "rack: "+rack, 1))
		l.hosts[id].sh("cd current\n" + install + "cp ../minion.yaml ../grains.yaml /etc/brine\n" + enable)
		master.await("brine run " + id + " test.ping")
	}
	master.sh(next())

	l.write("motd.yaml", next())
	master.sh(next())
	bad := start(t, master.command(next()))
	bad.expect(1)
	told := bad.stderr.String()
	if !strings.Contains(told, "1 failed: web1") || !strings.Contains(told, "2 skipped") {
		t.Errorf("the bad change has ended so:\n%s", told)
	}
	for _, id := range []string{"web1", "web2", "web3"} {
		if motd := l.hosts[id].sh("cat /etc/motd"); motd != "Welcome to the web tier." {
			t.Errorf("%s has %q", id, motd)
		}
	}
	if len(blocks) > 0 {
		t.Errorf("%d blocks of the page were not followed", len(blocks))
	}
}
