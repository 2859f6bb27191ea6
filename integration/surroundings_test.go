package integration

import (
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"testing"
)

func TestCommandsDoNotDependOnHowTheAgentWasStarted(t *testing.T) {
	t.Parallel()
	me, err := user.Current()
	must(t, err)
	f := emptyFleet(t)
	f.startMaster("--auto-accept")
	// As cron and nohup together would leave it.
	agent := exec.Command("/bin/sh", "-c", `trap "" HUP; umask 077; exec "$@"`, "sh",
		filepath.Join(binDir, "brine-minion"),
		"--config", os.DevNull, "--master", f.address, "--id", "a", "--data-dir", f.path("a"))
	agent.Dir = f.dir
	agent.Env = []string{"SSH_CONNECTION=left", "http_proxy=kept", "GORACE=atexit_sleep_ms=0"}
	start(t, agent)
	f.awaitUp("a")

	const script = `echo $HOME $USER $LOGNAME $PWD $(umask) ${SSH_CONNECTION:-none} $http_proxy; ` +
		`kill -HUP $$; echo ignored`
	got := parse[string](t, string(f.run("a", "cmd.run", script).record(1).Minions["a"].Return))
	if want := me.HomeDir + " " + me.Username + " " + me.Username + " " + me.HomeDir + " 0022 none kept"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
