package integration

import (
	"os"
	"strings"
	"testing"
)

// The minions of the first sample, a.b and gone, last said hello as that release.
func TestMinionsThatAreTooOldForACallAreNamedBeforehand(t *testing.T) {
	t.Parallel()
	f := emptyFleet(t)
	must(t, os.CopyFS(f.dir, os.DirFS("testdata/formats/1")))
	f.maintain("keygen", "master/secret.pem").expect(0)
	f.startMaster("--auto-accept")
	f.brine("queue", "undrain").expect(0)
	f.startMinions("fresh")
	flow := f.write("flow.yaml", "{name: w, steps: {one: {tgt: '*', fun: test.ping, "+
		"undo: {fun: cmd.run, words: [ls, umask=077]}}}}")
	delegated := f.write("batch.yaml", "{tgt: fresh, calls: [{fun: cmd.run, words: [ls, group=x], run_on: gone}]}")
	asking := f.write("asking.yaml",
		"{tgt: gone, calls: [{name: p, fun: pkg.install, arg: x}, {fun: test.ping, if_changed: p}]}")
	for _, c := range []struct{ args, want string }{
		{"run --dry-run * pkg.upgrade with_new_pkgs=true", "a.b, gone is too old for pkg.upgrade with with_new_pkgs"},
		{"run --dry-run gone pkg.upgrade openssl", "gone is too old for pkg.upgrade with names of packages"},
		{"run --dry-run gone pkg.hold x", "gone is too old for pkg.hold, which will fail there unless a module"},
		{
			"run --dry-run --module-executors salt_call gone system.reboot if_required=true",
			"gone is too old for system.reboot with if_required",
		},
		{"run --async * cmd.run true umask=077", "a.b, gone is too old for cmd.run with umask"},
		{"run --dry-run -f " + delegated, "gone is too old for cmd.run with group"},
		{"flow plan " + flow, "a.b, gone is too old for cmd.run with umask"},
		{"flow run --async --exclude a.b " + flow, "gone is too old for cmd.run with umask"},
		{"run --dry-run --test gone test.ping", "gone is too old for a test, so nothing is tested there"},
		{"flow run --async --test --exclude a.b " + flow, "gone is too old for a test"},
		{"run --dry-run -f " + asking, "gone is too old for pkg.install with an if_changed that names it"},

		{"run --dry-run fresh pkg.upgrade with_new_pkgs=true", ""},
		{"run --dry-run * pkg.upgrade refresh=true", ""},
		{"run --dry-run * cmd.run cmd=umask=1 python_shell=true", ""},
		{"run --dry-run --module-executors salt_call * pkg.upgrade with_new_pkgs=true", ""},
		{"run --dry-run --module-executors direct_call,salt_call * pkg.hold x", ""},
	} {
		p := f.brine(strings.Fields(c.args)...)
		p.expect(0)
		told := p.stderr.String()
		warned := strings.Contains(told, "too old")
		if warned != (c.want != "") || (warned && !strings.Contains(told, "brine-minion on "+c.want)) {
			t.Errorf("%s: got %q, want %q", c.args, told, c.want)
		}
	}
}
