package functions

import (
	"context"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/brine/brine/minion/internal/process"
)

// defaultUmask is that of every command that asks for no other.
const defaultUmask = 0o022

// standardPath is what systemd gives a service.
var standardPath = []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}

// startVariables tell how the agent was started, which is no business of its commands.
var startVariables = []string{
	"BRINE_TOKEN", "BRINE_PROXY",
	// From systemd.
	"INVOCATION_ID", "JOURNAL_STREAM", "NOTIFY_SOCKET", "SYSTEMD_EXEC_PID", "MANAGERPID", "MAINPID",
	"LISTEN_FDS", "LISTEN_FDNAMES", "LISTEN_PID", "WATCHDOG_PID", "WATCHDOG_USEC", "MEMORY_PRESSURE_*",
	// From a login.
	"SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY", "SUDO_COMMAND", "SUDO_USER", "SUDO_UID", "SUDO_GID", "SUDO_HOME",
	"XDG_SESSION_*", "MAIL", "TERM", "TMUX", "TMUX_PANE", "STY",
	// From a shell.
	"PWD", "OLDPWD", "SHLVL", "_",
}

// PlainCommand returns a program of the operator's in the surroundings of a command that has no keywords.
func PlainCommand(ctx context.Context, path string) process.Command {
	vars := environment(ctx)
	return process.Command{Argv: []string{path}, Env: pairs(vars), Dir: startDir(vars["HOME"]), Umask: defaultUmask}
}

// startDir returns the folder in which a command starts, unless it names one.
func startDir(home string) string {
	if isDir(home) {
		return home
	}
	return "/"
}

// environment returns the variables of a program that runs as the agent's own user: those that an operator has given
// the agent, such as a proxy, and the same account and standard PATH however the agent was started.
func environment(ctx context.Context) map[string]string {
	vars := map[string]string{}
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		if !slices.ContainsFunc(startVariables, func(pattern string) bool { return matches(pattern, name) }) {
			vars[name] = value
		}
	}
	home := vars["HOME"]
	if own, err := ownAccount(ctx); err == nil { // A container may run as a user that has no name.
		maps.Copy(vars, own.variables())
	}
	if isOwnDir(home) { // A HOME that another user owns is left over from sudo, and is not kept.
		vars["HOME"] = home
	}
	vars["PATH"] = completePath(vars["PATH"])
	return vars
}

func matches(pattern, name string) bool {
	matched, _ := path.Match(pattern, name) // A malformed pattern matches nothing.
	return matched
}

// isOwnDir leaves out a folder such as /tmp, which is root's and everybody's.
func isOwnDir(dir string) bool {
	var info syscall.Stat_t
	return isDir(dir) && syscall.Stat(dir, &info) == nil && int(info.Uid) == os.Geteuid() && info.Mode&0o002 == 0
}

// completePath adds the standard folders that a PATH lacks, as cron's does.
func completePath(given string) string {
	dirs := filepath.SplitList(given)
	for _, dir := range standardPath {
		if !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return strings.Join(dirs, ":")
}

// forOtherUser drops what the agent's environment must not leak to another user.
func forOtherUser(vars map[string]string) {
	maps.DeleteFunc(vars, func(name, _ string) bool {
		return name != "PATH" && name != "LANG" && name != "TZ" && !strings.HasPrefix(name, "LC_")
	})
}

// pairs returns variables as a process is given them.
func pairs(vars map[string]string) (list []string) {
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		list = append(list, name+"="+vars[name])
	}
	return list
}
