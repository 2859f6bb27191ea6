package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

type fleetKey struct{}

// TestScripts runs the commands as an operator types them. Beside testscript's own, a script has:
//
//	fleet ID...        start a master and minions, with master.yaml, minion.yaml and the grains ID.yaml if they exist
//	up ID                start one of them again
//	restart              kill the master and start it again
//	down ID              kill a minion
//	exits CODE CMD...    run a command that must exit with CODE
//	await JID TEXT       wait until the job, as JSON, has the text
//	soon TEXT ARG...     wait until brine, with these words, prints the text
//	capture NAME         set a variable to the last stdout
//	running ID           wait until the minion runs a call
func TestScripts(t *testing.T) {
	t.Parallel()
	must(t, build())
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			f := emptyFleet(env.T().(testing.TB))
			f.dir = env.WorkDir
			env.Values[fleetKey{}] = f
			env.Vars = append(env.Vars, environment(f.dir)...)
			env.Vars = append(env.Vars, "ADDRESS="+f.address, "BRINE_PROFILE="+f.path("master", "admin.yaml"))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"fleet": withFleet(scriptFleet),
			"restart": withFleet(func(f *fleet, _ []string) {
				f.master.kill()
				f.startMaster()
			}),
			"up": withFleet(scriptMinions),
			"await": withFleet(func(f *fleet, args []string) {
				eventually(f.t, "the job has "+args[1], func() bool {
					return strings.Contains(f.brine("jobs", "show", args[0], "--out", "json").expect(0), args[1])
				})
			}),
			"soon": withFleet(func(f *fleet, args []string) {
				eventually(f.t, "brine prints "+args[0], func() bool {
					return strings.Contains(f.brine(args[1:]...).expect(0), args[0])
				})
			}),
			"down": withFleet(func(f *fleet, ids []string) { f.killMinion(ids[0]) }),
			"running": withFleet(func(f *fleet, ids []string) {
				eventually(f.t, ids[0]+" runs a call", func() bool {
					return strings.Contains(f.brine("run", ids[0], "saltutil.running").expect(0), "pid")
				})
			}),
			"exits": scriptExits,
			"capture": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
			},
		},
	})
}

func withFleet(do func(*fleet, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, _ bool, args []string) { do(ts.Value(fleetKey{}).(*fleet), args) }
}

func (f *fleet) ifThere(flag, name string) []string {
	if _, err := os.Stat(f.path(name)); err != nil {
		return nil
	}
	return []string{flag, f.path(name)}
}

func scriptFleet(f *fleet, ids []string) {
	for _, dir := range []string{"bin", "modules", "returners"} {
		programs, _ := filepath.Glob(f.path(dir, "*"))
		for _, program := range programs {
			must(f.t, os.Chmod(program, 0o700)) //nolint:gosec // It is to be run.
		}
	}
	f.startMaster(append(f.ifThere("--config", "master.yaml"), "--auto-accept")...)
	scriptMinions(f, ids)
}

func scriptMinions(f *fleet, ids []string) {
	for _, id := range ids {
		f.startMinion(id, append(f.ifThere("--grains", id+".yaml"), f.ifThere("--config", "minion.yaml")...)...)
	}
	f.awaitUp(ids...)
}

func scriptExits(ts *testscript.TestScript, _ bool, args []string) {
	want, err := strconv.Atoi(args[0])
	ts.Check(err)
	if err := ts.Exec(args[1], args[2:]...); fmt.Sprint(err) != fmt.Sprint("exit status ", want) {
		ts.Fatalf("got %v, want exit status %d", err, want)
	}
}
