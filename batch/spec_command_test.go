package batch

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

// sent returns the arguments that a minion is sent for a spec's fields, or the spec's faults.
func sent(t *testing.T, fields string, defaults Tuning) string {
	t.Helper()
	spec, err := read(fields)
	if err != nil {
		return err.Error()
	}
	before, _ := json.Marshal(spec)
	plan, _ := spec.Plan([]string{"a"}, defaults, 1)
	if after, _ := json.Marshal(spec); string(after) != string(before) {
		t.Errorf("planning changed the spec from %s to %s", before, after)
	}
	shown, _ := json.Marshal(plan.Calls[len(plan.Calls)-1].Shown())
	return string(shown)
}

func TestAMinionIsSentTheCommandFirst(t *testing.T) {
	for arguments, want := range map[string]string{
		`words: [cmd=echo touch FILE]`:                 `["echo touch FILE"]`,
		`words: [cmd=uptime]`:                          `["uptime"]`,
		`words: [cmd=true]`:                            `["true"]`,
		`words: ['cmd="ls -l"']`:                       `["ls -l"]`,
		`words: ['cmd="a b" | "c"']`:                   `["\"a b\" | \"c\""]`,
		`words: ['cmd=[ -f x ]']`:                      `["[ -f x ]"]`,
		`words: ["cmd=a\nb"]`:                          `["a\nb"]`,
		`words: [cmd=env=prod deploy]`:                 `["env=prod deploy"]`,
		`words: [cmd=echo $cmdline]`:                   `["echo $cmdline"]`,
		`words: [cwd=/tmp, cmd=env, timeout=3]`:        `["env","cwd=/tmp","timeout=3"]`,
		`words: [stdin=echo touch FILE, cat]`:          `["cat","stdin=echo touch FILE"]`,
		`words: [env=prod ./deploy]`:                   `["env=prod ./deploy"]`,
		`words: ['env={A: b}', FOO=1 env]`:             `["FOO=1 env","env={A: b}"]`,
		`words: [FOO=1 env]`:                           `["FOO=1 env"]`,
		`words: [cwd=/a b, http_proxy=x curl y]`:       `["http_proxy=x curl y","cwd=/a b"]`,
		`words: ['timeout=5; sleep ${timeout}']`:       `["timeout=5; sleep ${timeout}"]`,
		`words: [ls, python_shell=True]`:               `["ls"]`,
		`words: [python_shell=true, ls]`:               `["ls"]`,
		`words: [ls, python_shell=false]`:              `["ls","python_shell=false"]`,
		`arg: [cmd=uptime]`:                            `["uptime"]`,
		`arg: [env=prod deploy]`:                       `["env=prod deploy"]`,
		`arg: [true]`:                                  `[true]`,
		`arg: [ls], kwarg: {python_shell: true, a: 1}`: `["ls",{"a":1}]`,
		`kwarg: {cmd: cmd=x}`:                          `[{"cmd":"cmd=x"}]`,

		`words: [cwd=/tmp]`:                  "has only keywords and no command",
		`words: [stdin=echo touch FILE]`:     "has only keywords and no command",
		`words: [name=echo touch FILE]`:      "has only keywords and no command",
		`words: [cdm=uptime, timeout=3]`:     "has only keywords and no command",
		`words: [python_shell=true]`:         "has only keywords and no command",
		`arg: [cwd=/tmp]`:                    "has only keywords and no command",
		`kwarg: {cwd: /tmp}`:                 "has only keywords and no command",
		`words: [cmd=]`:                      "has nothing after cmd=",
		`words: ['cmd=reboot; echo "$cmd"']`: "rename the variable",
	} {
		for _, fun := range commandFunctions {
			fields := "calls: [{fun: test.ping}, {fun: " + fun + ", " + arguments + "}]\nfun: null"
			got := sent(t, fields, Tuning{})
			refused := strings.HasPrefix(got, "calls[1].fun: "+fun) && strings.Contains(got, want)
			if got != want && !refused {
				t.Errorf("%s %s: got %s, want %s", fun, arguments, got, want)
			}
		}
	}
}

func TestOnlyBrinesOwnCommandsAreNormalized(t *testing.T) {
	const (
		words = "\nwords: [cmd=ls, python_shell=true]"
		asIs  = `["cmd=ls","python_shell=true"]`
	)
	salt := Tuning{Executors: []string{SaltCall}}
	for _, c := range []struct {
		fields   string
		defaults Tuning
		want     string
	}{
		{"fun: cmd.run\nmodule_executors: salt_call" + words, Tuning{}, asIs},
		{"fun: cmd.run\nmodule_executors: salt_call\nwords: [cwd=/]", Tuning{}, `["cwd=/"]`},
		{"fun: cmd.run" + words, salt, asIs},
		{"fun: cmd.run\nmodule_executors: [direct_call, salt_call]" + words, salt, `["ls"]`},
		{"fun: cmd.shell" + words, Tuning{}, asIs},
		{"fun: test.arg" + words, Tuning{}, asIs},
		{"fun: cmd.script\nwords: [a.sh, python_shell=true]", Tuning{}, `["a.sh"]`},
	} {
		if got := sent(t, c.fields, c.defaults); got != c.want {
			t.Errorf("%s: got %s, want %s", c.fields, got, c.want)
		}
	}
}

// An older minion takes a word that it does not know for the script's arguments, and refuses such a keyword.
func TestAScriptsNewerKeywordsAreNeverWords(t *testing.T) {
	for fields, want := range map[string]string{
		"words: [a.sh, umask=077]": `["a.sh",{"umask":"077"}]`,

		"words: [a.sh, umask=1, umask=2]":                            `["a.sh","umask=2",{"umask":"1"}]`,
		"words: [a.sh, clean_env=true]\nmodule_executors: salt_call": `["a.sh",{"clean_env":true}]`,
		"words: [a.sh, args=umask=077]":                              `["a.sh","args=umask=077"]`,
		"words: [a.sh, size=1]":                                      `["a.sh","size=1"]`,
		"arg: [a.sh, umask=077]":                                     `["a.sh","umask=077"]`,

		"words: [group=None, a.sh, cwd=/, hide_output=True]": `["a.sh","cwd=/",{"group":"None","hide_output":true}]`,

		"words: [a.sh, 'success_retcodes=[2]', python_shell=false]": `["a.sh",` +
			`{"python_shell":false,"success_retcodes":[2]}]`,
	} {
		if got := sent(t, "fun: cmd.script\n"+fields, Tuning{}); got != want {
			t.Errorf("%s: got %s, want %s", fields, got, want)
		}
	}
}

func FuzzNormalizingKeepsEveryOtherWord(f *testing.F) {
	f.Add("cwd=/tmp", "cmd='ls'")
	f.Add("A=1 env", "python_shell=True")
	f.Add("cmd=python_shell=true", "x")
	f.Fuzz(func(t *testing.T, first, second string) {
		words := []string{first, second}
		call, err := Call{Fun: "cmd.run", Words: words}.Normalized()
		if words[0] != first || words[1] != second {
			t.Fatalf("the caller's words became %q", words)
		}
		dropped := strings.HasPrefix(first, "python_shell=") || strings.HasPrefix(second, "python_shell=")
		switch {
		case err != nil:
		case len(call.Words) == 1 && dropped:
		case len(call.Words) != 2 || !slices.Contains(words, call.Words[1]):
			t.Errorf("%q became %q", words, call.Words)
		}
	})
}
