package integration

import (
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"
)

func TestHostsFollowTheManualToASite(t *testing.T) {
	needHosts(t)
	page, err := os.ReadFile("../docs/sites.md")
	must(t, err)
	var blocks []string
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		blocks = append(blocks, strings.ReplaceAll(block[1], "amd64", runtime.GOARCH))
	}
	if len(blocks) != 3 {
		t.Fatalf("the page has %d blocks, and this test follows three", len(blocks))
	}
	l := bootLAN(t, t.TempDir(), "master", "relay", "east-1", "east-2")
	l.offer("current")
	l.offer("released")
	master := l.hosts["master"]
	master.sh("cd current\n" + manual(t, "Install"))
	printed := strings.Fields(master.sh("cd current\n" + blocks[0]))
	token := printed[len(printed)-1]
	l.hosts["relay"].sh("cd current\n" + blocks[1])
	l.hosts["east-1"].enrol("current", "relay", token, "{}")
	l.hosts["east-2"].enrol("released", "relay", token, "{}")
	master.await("brine run -L east-1,east-2 test.ping && brine sites list | grep '2 up'")
	expectMatch(t, master.sh(blocks[2]), `2 up, 0 down +relay up`)

	master.sh("head -c 3000000 /dev/urandom >release")
	master.sh("brine run --file release 'east-*' cp.get_file release /root/release")
	l.hosts["relay"].sh("cmp release /var/lib/brine/relay/cache/*; systemctl kill --signal KILL brine-relay")
	master.await("brine run 'east-*' cmd.run 'cmp /share/release /root/release'")
}
