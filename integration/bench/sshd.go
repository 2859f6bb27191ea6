package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
)

// The server takes only the bench's key. Its sessions have the bench's folder as their home, so no dotfile slows them.
const sshdConfig = `ListenAddress ADDRESS
HostKey DIR/host_key
AuthorizedKeysFile DIR/user_key.pub
AuthenticationMethods publickey
AllowUsers USER
DisableForwarding yes
PermitUserRC no
StrictModes no
UsePAM no
PidFile none
LogLevel FATAL
MaxStartups 100
SetEnv HOME=DIR
`

// Every host's name leads to the one server.
const sshConfig = `HostName 127.0.0.1
Port PORT
User USER
IdentityFile DIR/user_key
IdentitiesOnly yes
IdentityAgent none
HostKeyAlias bench
UserKnownHostsFile DIR/known_hosts
BatchMode yes
`

// privsepDir is a folder that sshd wants if it runs as root. Only its service makes it.
const privsepDir = "/run/sshd"

// startSSHD starts a server on loopback, and returns the config of its clients.
func (b *bench) startSSHD(sshd string) (clientConfig string, err error) {
	address := freeAddress()
	_, port, _ := strings.Cut(address, ":")
	fill := strings.NewReplacer("ADDRESS", address, "PORT", port, "DIR", b.dir, "USER", must(user.Current()).Username)
	for _, key := range []string{"host_key", "user_key"} {
		finish(exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", filepath.Join(b.dir, key)))
	}
	b.write("known_hosts", "bench "+string(must(os.ReadFile(filepath.Join(b.dir, "host_key.pub")))))
	command := []string{sshd, "-D", "-e", "-f", b.write("sshd_config", fill.Replace(sshdConfig))}
	if _, err := os.Stat(privsepDir); err != nil && os.Geteuid() == 0 {
		// The folder is made in a mount namespace of the server's own, which leaves the machine as it is.
		const script = `mount -t tmpfs -o mode=755 tmpfs /run && mkdir ` + privsepDir + ` && exec "$@"`
		command = append([]string{"unshare", "--mount", "sh", "-c", script, "sh"}, command...)
	}
	if output, err := exec.Command(command[0], append(command[1:], "-t")...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("sshd cannot start (%w): %s", err, strings.Join(strings.Fields(string(output)), " "))
	}
	b.start(exec.Command(command[0], command[1:]...))
	await("sshd listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return b.write("ssh_config", fill.Replace(sshConfig)), nil
}

// write returns the path of a new file in the suite's folder.
func (b *bench) write(name, text string) string {
	path := filepath.Join(b.dir, name)
	check(os.WriteFile(path, []byte(text), 0o600))
	return path
}

// closeSharedConnections ends the ssh processes that stay behind for the sockets in a folder.
func closeSharedConnections(folder string) {
	for _, socket := range must(os.ReadDir(folder)) {
		path := filepath.Join(folder, socket.Name())
		_ = exec.Command("ssh", "-F", os.DevNull, "-S", path, "-O", "exit", "127.0.0.1").Run() // It may have expired.
	}
}
