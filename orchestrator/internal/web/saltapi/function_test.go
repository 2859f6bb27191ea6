package saltapi

import (
	"strings"
	"testing"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/web/httpauth"
	"github.com/brine/brine/orchestrator/internal/wire"
)

func TestArgumentsAreFoundWhereverAClientPutsThem(t *testing.T) {
	const jid = `{"jid":20270105093000123456}`
	for _, test := range []struct{ fields, want string }{
		{`"fun": "jobs.list_job", "jid": 20270105093000123456`, jid},
		{`"fun": "jobs.list_job", "arg": "jid=20270105093000123456", "timeout": 5, "jid": ""`, jid},
		{`"fun": "jobs.list_job", "args": [20270105093000123456], "kwarg": {"gather_job_timeout": 1}`, jid},
		{`"fun": "jobs.list_job", "arg": [{"__kwarg__": true, "jid": 20270105093000123456}], "jid": null`, jid},
		{`"fun": "manage.up", "arg": ["a,b", "list"], "password": "secret"`, `{"tgt":"a,b","tgt_type":"list"}`},
		{`"fun": "jobs.list_jobs", "search_metadata": "{\"id\": 7}"`, `{"search_metadata":{"id":7}}`},
	} {
		c, beside, err := splitCall(part("{" + test.fields + "}"))
		if err != nil {
			t.Fatal(err)
		}
		arguments, err := runners.functions[c.Fun].bind(c, beside)
		if got := string(wire.Encode(arguments)); err != nil || got != test.want {
			t.Errorf("%s\ngives %s (%v)", test.fields, got, err)
		}
	}
}

func TestCallsThatWouldDoSomethingElseAreRefused(t *testing.T) {
	for _, test := range []struct{ client, fields, want string }{
		{runner, `"manage.down", "kwarg": {"removekeys": "True"}`, "removekeys is not supported"},
		{runner, `"manage.down", "arg": [true]`, "removekeys is not supported"},
		{runner, `"manage.up", "tgt": ""`, "it is blank"},
		{runner, `"manage.up", "tgt": "a", "kwarg": {"tgt": "b"}`, "given twice"},
		{runner, `"jobs.active", "arg": ["x"]`, "argument 1 of jobs.active is not supported"},
		{runner, `"jobs.list_jobs", "start_time": "2027"`, `"start_time" of jobs.list_jobs is not supported`},
		{runner, `"jobs.list_jobs", "search_metadata": "7"`, "search_metadata"},
		{runner, `"jobs.list_jobs", "search_target": "` + strings.Repeat("a,", maxSearched) + `a"`, "give fewer"},
		{runner, `"jobs.lookup_jid", "jid": "` + newCallID(time.Now()) + `"`, "stores none of those"},
		{runnerAsync, `"key.delete", "match": "*"`, `the runner "key.delete" is not supported`},
		{wheel, `"key.gen_accept", "id_": "a"`, `the wheel function "key.gen_accept" is not supported`},
		{wheel, `"key.delete"`, "no keys are named"},
		{wheel, `"key.delete", "match": ""`, "it is blank"},
		{wheel, `"key.delete", "match": "a,"`, "empty"},
		{wheel, `"key.delete", "match": "*", "test": true`, `"test" of key.delete is not supported`},
		{wheel, `"key.delete_dict", "match": {"minions": []}`, "no keys are named"},
		{wheel, `"key.delete_dict", "match": {"minions": ["*"]}`, "not a valid id"},
		{wheel, `"key.delete_dict", "match": {"pending": ["a"]}`, "minions_pre"},
		{wheel, `"key.accept", "match": "a", "include_denied": true`, "brine keys replace"},
		{wheel, `"key.accept", "match": "a", "include_rejected": true`, "delete the key"},
		{wheel, `"key.reject", "match": "a", "include_accepted": true`, "key.delete"},
		{wheel, `"key.finger", "match": "a", "hash_type": "md5"`, "use sha256"},
		{wheel, `"key.list", "match": "a"`, "is not a state"},
		{localSubset, `"test.ping", "tgt": "*", "sub": 0`, "is not a count"},
		{localSubset, `"test.ping", "tgt": "*", "sub": 1, "subset": 2`, "differ"},
	} {
		_, err := readCommand(part(`{"client": "` + test.client + `", "fun": ` + test.fields + "}"))
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s %s\ngives %v", test.client, test.fields, err)
		}
	}
}

func TestAnErrorAfterAChangeOfKeysSaysSo(t *testing.T) {
	x := &exchange{ctx: t.Context(), changedKeys: true}
	err := x.explain(wire.Refuse(bus.CodeUnavailable, "no master is leading"))
	if !httpauth.Is(err, bus.CodeUncertain) || !strings.Contains(err.Error(), "key.list_all") {
		t.Errorf("it ends with %#v", err)
	}
}

// Whatever a stranger sends is a command or the sender's fault, and no command on keys comes to mean all of them.
func FuzzCommands(f *testing.F) {
	for _, seed := range []string{
		`{"client": "local_subset", "tgt": "*", "fun": "cmd.run", "arg": "ls", "kwarg": {"python_shell": "True"}}`,
		`{"client": "runner_async", "fun": "jobs.list_jobs", "kwarg": {"search_metadata": {"id": 7.0}}}`,
		`{"client": "runner", "fun": "manage.down", "arg": [false, "web*", "tgt_type=glob"], "full_return": true}`,
		`{"client": "wheel", "fun": "key.accept", "match": "a,b[12]", "include_denied": "False"}`,
		`{"client": "wheel", "fun": "key.delete_dict", "match": "{minions_pre: [a]}"}`,
		`{"minions_denied": ["a", "b"]}`,
		`["a, b", "*"]`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, read := range []func(part) (command, error){readCommand, readSubmission} {
			c, err := read(part(text))
			if err == nil && c.run == nil {
				t.Error("the command does nothing")
			} else if err != nil {
				if _, status := httpauth.Refusal(err); status >= 500 {
					t.Errorf("the status is %d: %v", status, err)
				}
			}
		}
		checkRequests[keyGlobs](t, text)
		checkRequests[keysByState](t, text)
	})
}

func checkRequests[Match keyMatch](t *testing.T, text string) {
	var match Match
	if part(text).decode(&match) != nil {
		return
	}
	requests, err := match.requests()
	if err != nil {
		return
	}
	if len(requests) == 0 || len(requests) > maxMatches {
		t.Errorf("there are %d requests", len(requests))
	}
	for _, request := range requests {
		if request.Match == "" {
			t.Errorf("a request matches every key: %+v", request)
		}
	}
}
