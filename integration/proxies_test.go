package integration

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const (
	proxyPassword = "p@ss/word"
	proxyLogin    = "brine:p%40ss%2Fword"
)

// startDaemon runs a program in a folder that the user to which it drops can use, until it listens at an address.
func startDaemon(t testing.TB, address string, files map[string]string, program string, args ...string) *process {
	path := tool(t, program)
	dir, err := os.MkdirTemp("", program)
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	must(t, os.Chmod(dir, 0o777)) //nolint:gosec // It has nothing but the test's own.
	for name, text := range files {
		text = strings.ReplaceAll(text, "DIR", dir)
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o755)) //nolint:gosec // Likewise.
	}
	for i := range args {
		args[i] = strings.ReplaceAll(args[i], "DIR", dir)
	}
	daemon := start(t, exec.Command(path, args...))
	eventually(t, program+" listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return daemon
}

// startSquid runs a proxy that wants a login, and lets CONNECT reach only some addresses' ports of loopback.
func startSquid(t *testing.T, allowed ...string) (address string) {
	address = freeAddress()
	for i := range allowed {
		_, allowed[i], _ = net.SplitHostPort(allowed[i])
	}
	const config = `http_port %s
auth_param basic program DIR/login
acl known proxy_auth REQUIRED
acl allowed port %s
acl here dst 127.0.0.1
http_access deny !known
http_access allow CONNECT allowed here
http_access deny all
visible_hostname proxy
dns_nameservers 127.0.0.1
pinger_enable off
cache deny all
pid_filename none
access_log none
cache_log /dev/null
netdb_filename none
mime_table /dev/null
icon_directory DIR
unlinkd_program /bin/cat
logfile_daemon /bin/cat
shutdown_lifetime 0 seconds
`
	const login = `#!/bin/sh
while read -r user password; do
  if [ "$user:$password" = "brine:` + proxyPassword + `" ]; then echo OK; else echo ERR; fi
done`
	files := map[string]string{"squid.conf": fmt.Sprintf(config, address, strings.Join(allowed, " ")), "login": login}
	_, port, _ := net.SplitHostPort(address)
	squid := startDaemon(t, address, files, "squid", "-N", "-d1", "-n", "brine"+port, "-f", "DIR/squid.conf")
	t.Cleanup(squid.stop) // So it removes its shared memory.
	return address
}

// startNginx runs the config in a page of the manual, with a certificate of its own, in front of some masters.
func (f *fleet) startNginx(page, address string, masters ...string) *process {
	t := f.t
	manual, err := os.ReadFile("../docs/" + page)
	must(t, err)
	_, config, _ := strings.Cut(string(manual), "```nginx\n")
	config, _, _ = strings.Cut(config, "```")
	upstream := regexp.MustCompile(`(server \S+:8000;\s*)+`).FindString(config)
	config = strings.NewReplacer(
		upstream, "server "+strings.Join(masters, "; server ")+";",
		"listen 443", "listen "+address,
		"/etc/nginx", "DIR",
	).Replace(config)
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		config += kind + "_temp_path DIR;\n"
	}

	donor := httptest.NewTLSServer(nil)
	donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	must(t, err)
	const frame = "daemon off; master_process off; pid DIR/pid; events {} http { access_log off;\n%s}"
	return startDaemon(t, address, map[string]string{
		"nginx.conf":   fmt.Sprintf(frame, config),
		"brine-ca.crt": f.profile().CA,
		"brine.crt":    string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw})),
		"brine.key":    string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	}, "nginx", "-e", "stderr", "-c", "DIR/nginx.conf")
}
