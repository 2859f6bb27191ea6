package saltapi

import (
	"testing"

	"github.com/brine/brine/orchestrator/internal/wire"
)

func TestSaltsFieldsBecomeASpec(t *testing.T) {
	for _, test := range []struct{ fields, want string }{
		{
			`"client": "local", "arg": ["a=1", "b=x=y", "c=", "d.e-f=[1, two]", "mode=0644", "7"]`,
			`"arg":["7"],"kwarg":{"a":1,"b":"x=y","c":"","d.e-f":[1,"two"],"mode":"0644"}`,
		},
		{
			`"client": "local", "arg": ["a==b", "1a=b", "echo a=b", "a=b\nc", "=a", {"a": 1}]`,
			`"arg":["a==b","1a=b","echo a=b","a=b\nc","=a",{"a":1}]`,
		},
		{
			`"client": "local", "arg": [{"__kwarg__": true, "a": 1, "b": 1}], "kwarg": {"b": "c=d"}`,
			`"kwarg":{"a":1,"b":"c=d"}`,
		},
		{`"client": "local_async"`, `"batch_optional":true`},
		{`"client": "local_async", "batch": "200"`, `"batch":"200","batch_delay":1,"batch_optional":true`},
		{`"client": "local_async", "batch": 2, "batch_delay": 0`, `"batch":"2","batch_optional":true`},
		{`"client": "local_batch"`, `"batch":"10%"`},
		{`"client": "local_subset"`, `"subset":3,"order":"random"`},
		{`"client": "local_subset", "sub": 1`, `"subset":1,"order":"random"`},
		{`"client": "local_subset", "subset": "2", "order": "id"`, `"subset":2,"order":"id"`},
		{
			`"client": "local_batch", "batch": 3, "batch_wait": 2, "failhard": true`,
			`"batch":"3","batch_delay":2,"max_failures":"0"`,
		},
		{
			`"client": "local", "batch": 3, "timeout": 2, "batch_presence_ping_gather_job_timeout": 1`,
			`"batch":"3","batch_presence_ping_timeout":3,"timeout":2`,
		},
	} {
		var c localCommand
		if err := part(`{"tgt": "*", "fun": "test.arg", ` + test.fields + `}`).decode(&c); err != nil {
			t.Fatal(err)
		}
		spec, err := c.spec()
		if got := string(wire.Encode(spec)); err != nil || got != `{"tgt":"*","fun":"test.arg",`+test.want+`}` {
			t.Errorf("%s\ngives %s (%v)", test.fields, got, err)
		}
	}
}

// The spec must be right as it stands, since an older leader passes it on unchanged.
func TestACommandIsFoundAmongTheArguments(t *testing.T) {
	for _, test := range []struct{ fields, want string }{
		{`"arg": ["true"]`, `"arg":["true"]`},
		{`"arg": ["ls", "cwd=/", "python_shell=True"]`, `"words":["ls","cwd=/"]`},
		{`"arg": ["cwd=/", "ls"]`, `"arg":["ls"],"kwarg":{"cwd":"/"}`},
		{`"arg": ["cmd=[ -f x ]"]`, `"kwarg":{"cmd":"[ -f x ]"}`},
		{`"arg": ["cmd=a\nb"]`, `"kwarg":{"cmd":"a\nb"}`},
		{`"arg": ["A=1 env"], "kwarg": {"python_shell": true}`, `"arg":["A=1 env"]`},
		{`"arg": "ls", "kwarg": {"python_shell": "True"}`, `"arg":["ls"]`},
		{`"arg": "ls", "kwarg": {"python_shell": "False"}`, `"arg":["ls"],"kwarg":{"python_shell":"False"}`},
		{`"arg": ["A=1 env", {"__kwarg__": true, "cwd": "/"}]`, `"arg":["A=1 env"],"kwarg":{"cwd":"/"}`},
		{`"arg": ["stdin=a b"], "kwarg": {"cmd": "cat"}`, `"kwarg":{"cmd":"cat","stdin":"a b"}`},
		{`"arg": ["true", "cwd=/"]`, `"arg":["true"],"kwarg":{"cwd":"/"}`},
		{
			`"arg": ["cmd=ls", "python_shell=True"], "module_executors": ["salt_call"]`,
			`"words":["cmd=ls","python_shell=True"],"module_executors":["salt_call"]`,
		},
	} {
		var c localCommand
		request := part(`{"client": "local", "tgt": "*", "fun": "cmd.run", ` + test.fields + `}`)
		if err := request.decode(&c); err != nil {
			t.Fatal(err)
		}
		spec, err := c.spec()
		if got := string(wire.Encode(spec)); err != nil || got != `{"tgt":"*","fun":"cmd.run",`+test.want+`}` {
			t.Errorf("%s\ngives %s (%v)", test.fields, got, err)
		}
	}
}
