package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

const (
	peerHosts = 50
	peerWork  = "`touch` on 50 hosts, 10 at a time"
	// sharing keeps a connection to each host from run to run, as a minion does.
	sharing = "-o ControlMaster=auto -o ControlPersist=5m"
)

// A peer is another way to have each host touch a file of its own name.
type peer struct {
	name    string
	command func() *exec.Cmd
}

// benchPeers compares wall times only, since it does not wait for the processes of a kept ssh connection.
func benchPeers(b *bench) {
	sshd, hasServer := tool("/usr/sbin/sshd", "apt-get install openssh-server", peerWork)
	_, hasClient := tool("ssh", "apt-get install openssh-client", peerWork)
	if !hasServer || !hasClient {
		return
	}
	config, err := b.startSSHD(sshd)
	if err != nil {
		report(peerWork, "not measured", err.Error(), 0, 0)
		return
	}
	sockets := must(os.MkdirTemp(b.dir, ""))
	defer closeSharedConnections(sockets)
	marks := filepath.Join(b.dir, "marks")
	peers := append(pdshPeers(config, sockets, marks), b.ansiblePeers(config, sockets, marks)...)

	f := b.newFleet()
	f.addMinions(peerHosts)
	sides := []func() sample{marking(marks, func() *exec.Cmd {
		return f.command("brine", "run", "-b", "10", "*", "cmd.run", "touch "+marks+"/$BRINE_MINION_ID")
	})}
	for _, p := range peers {
		sides = append(sides, marking(marks, p.command))
	}
	got := alternate(sides...)
	for i, p := range peers {
		brine, theirs := got[0].wall, got[i+1].wall
		report(peerWork, round(brine).String(), p.name+": "+round(theirs).String(), float64(brine)/float64(theirs), 1)
	}
}

// marking times a command, which must leave the mark of every host in a folder.
func marking(marks string, command func() *exec.Cmd) func() sample {
	return func() sample {
		check(os.Mkdir(marks, 0o700))
		s := measure(nil, func() { finish(command()) })
		for i := range peerHosts {
			check(os.Remove(filepath.Join(marks, fmt.Sprintf("m%02d", i+1))))
		}
		check(os.Remove(marks))
		return s
	}
}

func pdshPeers(config, sockets, marks string) []peer {
	pdsh, found := tool("pdsh", "apt-get install pdsh", peerWork)
	if !found {
		return nil
	}
	with := func(options string) func() *exec.Cmd {
		return func() *exec.Cmd {
			cmd := exec.Command(pdsh, "-S", "-R", "ssh", "-f", "10", "-w", "m[01-50]", "touch "+marks+"/%h")
			cmd.Env = append(os.Environ(), "PDSH_SSH_ARGS_APPEND=-F "+config+options)
			return cmd
		}
	}
	return []peer{
		{"pdsh over ssh, as it comes", with("")},
		{"pdsh over ssh, tuned to keep its connections", with(" " + sharing + " -S " + sockets + "/%n")},
	}
}

// ansiblePeers keep their connections, as Ansible does by default, but for longer than the other sides' turns take.
func (b *bench) ansiblePeers(config, sockets, marks string) []peer {
	ansible, found := tool("ansible", "apt-get install ansible-core", peerWork)
	if !found {
		return nil
	}
	inventory := b.write("inventory", "m[01:50]\n")
	settings := b.write("ansible.cfg", "")
	with := func(module string) func() *exec.Cmd {
		return func() *exec.Cmd {
			cmd := exec.Command(ansible, "all", "-i", inventory, "-f", "10",
				"-m", module, "-a", "touch "+marks+"/{{ inventory_hostname }}")
			cmd.Env = append(os.Environ(),
				"LC_ALL=C.UTF-8",
				"HOME="+b.dir,
				"ANSIBLE_CONFIG="+settings,
				"ANSIBLE_REMOTE_TMP="+filepath.Join(b.dir, "remote"),
				"ANSIBLE_SSH_ARGS=-F "+config+" "+sharing,
				"ANSIBLE_SSH_CONTROL_PATH_DIR="+sockets,
				"ANSIBLE_SSH_USETTY=false", // A terminal would also enter each login in the machine's records.
				"ANSIBLE_PIPELINING=true",
				"ANSIBLE_PYTHON_INTERPRETER=/usr/bin/python3",
			)
			return cmd
		}
	}
	return []peer{
		{"Ansible's `raw`, tuned to use no terminal", with("raw")},
		{"Ansible's `command`, tuned with pipelining and a named Python", with("command")},
	}
}
