package integration

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/brine/brine/bus"
)

// receiverUnits have systemd take each request on port 9000, and keep it whole in /share/requests.
const receiverUnits = `
mkdir /share/requests
cat >/usr/local/bin/receive <<'END'
#!/bin/bash
while IFS= read -r line; do
  printf '%s\n' "$line"
  [[ $line =~ ^Content-Length:\ ([0-9]+) ]] && length=${BASH_REMATCH[1]}
  [ "$line" = $'\r' ] && break
done >/share/part.$$
head -c "$length" >>/share/part.$$
mv /share/part.$$ /share/requests
printf 'HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n'
END
chmod +x /usr/local/bin/receive
printf '[Socket]\nListenStream=9000\nAccept=yes\n' >/etc/systemd/system/receiver.socket
printf '[Service]\nExecStart=/usr/local/bin/receive\nStandardInput=socket\n' >/etc/systemd/system/receiver@.service
systemctl start receiver.socket`

// notifications returns those that the receiver has kept, each checked against its signature.
func (l *lan) notifications() (all []bus.Notification) {
	paths, err := filepath.Glob(filepath.Join(l.share, "requests", "*"))
	must(l.t, err)
	for _, path := range paths {
		raw, err := os.ReadFile(path)
		must(l.t, err)
		request, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(raw)))
		must(l.t, err)
		body, err := io.ReadAll(request.Body)
		must(l.t, err)
		checkSignature(l.t, request.Header, body)
		all = append(all, parse[bus.Notification](l.t, string(body)))
	}
	return all
}

// The host web2 has the released minion. That tells no boot id, and a container's uptime is its kernel's, so the
// master cannot know of its boots.
func TestHostsRunTheExampleCatalog(t *testing.T) {
	needHosts(t)
	l := bootLAN(t, t.TempDir(), "db1", "web1", "web2")
	l.offer("current")
	l.offer("released")
	master := l.hosts["db1"]
	master.sh("cd current\n" + manual(t, "Install"))
	master.sh(receiverUnits)
	master.sh(`echo sesame | brine secrets set BACKUP_PASSWORD
		echo http://127.0.0.1:9000/ | brine secrets set OPS_URL
		echo ` + signingSecret + ` | brine secrets set OPS_HOOK
		brine catalog apply /usr/share/doc/brine/examples/catalog`)
	token := master.sh("brine keys token --uses 3")
	master.enrol("current", "localhost", token, "{role: db}")
	l.hosts["web1"].enrol("current", "db1", token, "{role: web}")
	l.hosts["web2"].enrol("released", "db1", token, "{role: web}")
	for _, h := range l.hosts {
		h.await("grep -q 'managed with Brine' /etc/motd")
	}
	master.sh(`brine schedules fire nightly
		openssl enc -d -aes-256-cbc -pbkdf2 -pass pass:sesame -in /var/backups/etc/*.enc | tar -tz etc/motd`)

	// A restart of an agent is no boot.
	master.sh("brine run 'web*' service.restart brine-minion; brine run --wait-for-down 30 'web*' test.ping")
	expectMatch(t, master.sh("brine triggers list"), `after-boot +minion.booted +check-app +0 +0 +- +0 `)

	master.sh("brine run web1 system.reboot")
	var failed []string
	eventually(t, "the failure has reached the webhook", func() bool {
		failed = nil
		for _, n := range l.notifications() {
			for _, m := range n.Data.FailedMinions {
				failed = append(failed, fmt.Sprint(n.Type, " of ", n.Data.Cause, ": ", m.ID, " ", m.Outcome))
			}
		}
		return len(failed) > 0
	})
	if !slices.Equal(failed, []string{"job.failed of trigger after-boot: web1 failed"}) {
		t.Errorf("the webhook was told %q", failed)
	}
	l.hosts["web1"].sh("brine-minion event disk/full mount=/var")
}
