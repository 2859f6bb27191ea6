package functions

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/brine/brine/batch"
)

func words(w ...string) batch.Call { return batch.Call{Words: w} }

func TestParametersDecideWhatArgumentsMean(t *testing.T) {
	for _, c := range []struct {
		args any
		call batch.Call
		want string
	}{
		{
			new(commandArgs),
			words("cwd=/x make", "cwd=/y", "timeout=0.5"),
			"&{Cmd:cwd=/x make shellOptions:{Cwd:/y Env:map[] Stdin: RunAs: Shell: Timeout:500ms ",
		},
		{
			new(commandArgs),
			words("[ -f x ]", "stdin=null", "env={A: 007, B: 1}"),
			"&{Cmd:[ -f x ] shellOptions:{Cwd: Env:map[A:007 B:1] Stdin:null",
		},
		{
			new(commandArgs),
			batch.Call{Arg: []any{true}, Kwarg: map[string]any{"stdin": json.Number("1.10")}},
			"&{Cmd:true shellOptions:{Cwd: Env:map[] Stdin:1.10",
		},
		{new(commandArgs), batch.Call{Arg: []any{"ls", "cwd=/x"}}, `"cwd=/x" is one argument too many`},
		{new(commandArgs), batch.Call{Kwarg: map[string]any{"cmd": "ls", "cdw": "/"}}, `no parameter "cdw"`},
		{new(commandArgs), batch.Call{Arg: []any{[]any{"ls"}}}, "cmd: want a single value, not a list"},
		{new(commandArgs), batch.Call{Arg: []any{nil}}, "cmd is missing"},
		{new(commandArgs), words("ls", "cwd=/a", "cwd=/b"), "cwd is given twice"},
		{new(commandArgs), words("ls", "env=A=1"), "env: want `key: value` pairs"},
		{new(echoArgs), words("mode=0644"), "&{Text:mode=0644}"},
		{new(echoArgs), words("text=1.10"), "&{Text:1.10}"},
		{new(getArgs), words("default=[1]", "a:b"), "&{Key:a:b Default:[1] Delimiter:}"},
		{new(setvalArgs), words("owner", "None"), "&{Key:owner Val:<nil>}"},
		{new(anyArgs), words("a b=c", "k=null", "null", "=x"), "&{Args:[a b=c <nil> =x] Kwargs:map[k:<nil>]}"},
		{new(commandArgs), words("ls", "use_vt=true"), `no parameter "use_vt"`},
		{new(scriptArgs), words("a.sh", "template=jinja"), `no parameter "template"`},
		{new(scriptArgs), words("a.sh", "FOO=1"), "Args:FOO=1"},
		{new(installArgs), words("nginx", "fromrepo=x"), `no parameter "fromrepo"`},
		{new(noArgs), words("x"), `"x" is one argument too many`},
	} {
		err := bind(c.args, c.call)
		got := fmt.Sprintf("%+v", c.args)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s, want %s", c.call, got, c.want)
		}
	}
}

func TestRunAsLeaksNoneOfTheAgentsEnvironment(t *testing.T) {
	vars := map[string]string{"PATH": "/bin", "SECRET": "x", "HOME": "/root"}
	user, err := become(t.Context(), "daemon", "", vars)
	if os.Geteuid() != 0 {
		if err == nil || !strings.Contains(err.Error(), "only root") {
			t.Errorf("got %v", err)
		}
		return
	}
	if err != nil || user.Uid == 0 || user.Gid == 0 {
		t.Errorf("got %+v, %v", user, err)
	}
	if vars["SECRET"] != "" || vars["USER"] != "daemon" || vars["HOME"] == "/root" {
		t.Errorf("got %v", vars)
	}
}
