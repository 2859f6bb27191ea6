package integration

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

func TestPepper(t *testing.T) {
	t.Parallel()
	program := tool(t, "salt-pepper")
	f, url := newWebFleet(t, "web1", "web2", "db1")
	f.startMinion("web3", "--grains", f.write("grains", "role: canary"))
	f.awaitUp("web3")
	f.addUser("ci", "--allow", "*:cmd.run,test.*")
	token := f.apiToken("ci").Token
	pepper := func(code int, want string, args ...string) {
		t.Helper()
		login := []string{"-u", url, "-a", "pam", "--username", "ci", "--password", token}
		cmd := exec.Command(program, append(login, args...)...)
		cmd.Env = environment(f.dir)
		p := start(t, cmd)
		if got := strings.Join(strings.Fields(p.expect(code)+p.stderr.String()), ""); !strings.Contains(got, want) {
			t.Errorf("%v prints %s\nand not %s", args, got, want)
		}
	}
	pepper(0, `{"return":[{"db1":"/","web1":"/"}]}`, "-L", "web1,db1", "cmd.run", "pwd", "cwd=/")
	pepper(0, `{"return":[{"web1":"byweb1"},{"web2":"byweb2"},{"web3":"byweb3"}]}`,
		"--batch", "34%", "web*", "cmd.run", f.marked("sleep 0.1"))
	f.expectRanOnce(1, "web1", "web2", "web3")
	pepper(0, `{"return":[{"web1":true,"web2":true}]}`, "-C", "web* and not G@role:canary", "test.ping")
	pepper(0, `"{db1:True}""{Failed:[]}"`, "--fail-if-incomplete", "db*", "test.ping")
	f.killMinion("web2")
	pepper(1, `'web2'`, "--fail-if-incomplete", "-t", "2", "web*", "test.ping")
	pepper(0, `{"return":[{"down":["web2"],"up":["db1","web1","web3"]}]}`, "--client", "runner", "manage.status")
	pepper(0, `{"return":[["web2"]]}`, "--client", "runner", "manage.down")
	pepper(0, `"return":["db1","web1","web3"]`, "--password", f.apiToken("admin").Token, "--username", "admin",
		"--client", "wheel", "minions.connected")
	pepper(1, "Authenticationdenied", "--password", "wrong", "*", "test.ping")
}

func TestSaltAPIReplies(t *testing.T) {
	t.Parallel()
	f, url := newWebFleet(t, "a", "b", "gone")
	f.killMinion("gone")
	api := callerOf(t, url).logIn("admin", f.apiToken("admin"))
	for _, c := range []struct{ body, want string }{
		{`client=local&tgt=*&fun=test.ping`, `{"return":[{"a":true,"b":true,"gone":false}]}`},
		{`{"client": "local", "tgt": "nobody", "fun": "test.ping"}`, `{"return":[{}]}`},
		{`{"client": "local_async", "tgt": "nobody", "fun": "test.ping"}`, `{"return":[{}]}`},
		{`client=local_batch&tgt=*&fun=test.ping`, `{"return":[{"a":true},{"b":true},{"gone":false}]}`},
		{`client=local&tgt=a&fun=cmd.run&arg=exit+3&full_return=true`, `"ret":"","retcode":3,"outcome":"failed"}}]}`},
		{`client=local_batch&batch=1&tgt=a&fun=test.echo&arg=hi&raw=true`, `{"return":[{"tag":"salt/job/`},
		{
			`client=local_batch&batch=1&tgt=[ab]&fun=cmd.run&arg=false&failhard=true&full_return=true`,
			`"ret":false,"retcode":1,"outcome":"skipped"}}]}`,
		},
		{
			`client=local&tgt=a&fun=test.arg&arg=1&arg=n%3D2&kwarg={"k":[true]}`,
			`{"a":{"args":["1"],"kwargs":{"k":[true],"n":2}}}`,
		},
		{`client=local&tgt=a&tgt=b&expr_form=list&fun=test.sleep&arg=0.01`, `{"return":[{"a":true,"b":true}]}`},
		{
			`[{"client": "local", "tgt": "a", "fun": "test.echo", "arg": ["x"], "ret": "", "batch": null}, ` +
				`{"client": "runner", "fun": "manage.status"}]`,
			`{"return":[{"a":"x"},{"up":["a","b"],"down":["gone"]}]}`,
		},
		{
			`{"client": "local", "tgt": "a", "calls": [{"fun": "test.ping"}, {"fun": "test.echo", "arg": ["x=1"]}]}`,
			`{"return":[{"a":"x=1"}]}`,
		},
		{`client=local&tgt=a&fun=cmd.run&arg=echo+hi&arg=python_shell%3DTrue`, `{"return":[{"a":"hi"}]}`},
		{`client=local&tgt=*&limit=L@a,b&exclude=b&exclude=c&fun=test.ping`, `{"return":[{"a":true}]}`},
		{
			`client=local&tgt=a,n[1-2]&tgt_type=range&fun=test.ping&slot_deadline=60`,
			`{"return":[{"a":true,"n1":false,"n2":false}]}`,
		},
		{`client=runner&fun=manage.status&arg=timeout%3D3`, `"down":["gone"]`},
		{`{"client": "runner", "fun": "jobs.lookup_jid", "jid": "20000101000000000000"}`, `{"return":[{}]}`},
	} {
		api.expect("POST /", c.body, 200, c.want)
	}
	large := api.expect("POST /", `client=local&tgt=a&fun=cmd.run&arg=head+-c+600000+/dev/zero|tr+'\0'+x`, 200, "")
	if strings.Count(large.body, "x") != 600_000 {
		t.Errorf("a large return comes as %d bytes", len(large.body))
	}
	api.expect("GET /minions/a", "", 200, `"id":"a"`)
	api.expect("GET /minions", "", 200, `"gone":false`)
	api.expect("GET /", "", 200, `"local_batch"`)

	jobs := len(f.jids())
	const ping = `{"client": "local", "tgt": "a", "fun": "test.ping"`
	for _, c := range []struct{ body, want string }{
		{`client=ssh&tgt=a&fun=test.ping`, `the client \"ssh\" is not supported`},
		{`client=runner&fun=state.orchestrate&mods=x`, `the runner \"state.orchestrate\" is not supported`},
		{`client=runner&fun=jobs.list_jobs&arg=last%3D1`, `the argument \"last\" of jobs.list_jobs is not supported`},
		{`client=runner&fun=jobs.lookup_jid`, "takes one"},
		{`client=local&tgt=a:b&tgt_type=pillar&fun=test.ping`, "pillar"},
		{`client=local&tgt=a&fun=test.echo&arg=%ff`, "not UTF-8"},
		{`client=local&tgt=*&limit=&fun=test.ping`, "limit"},
		{ping + `, "limit": []}`, "limit: the list is empty"},
		{`tgt=a&fun=test.ping`, "names one"},
		{
			`{"client": "local", "tgt": "a", "fun": ["test.ping", "test.ping"]}`,
			"a list of functions in fun is not supported",
		},
		{ping + `, "bach": 1}`, `does not support the key \"bach\"; the nearest known key is \"batch\"`},
		{ping + `, "tgt_type": "list", "expr_form": "glob"}`, "differ"},
		{"[" + ping + "}, " + ping + `, "batch": "0"}]`, "is not a window"},
		{"[" + ping + "}", "cannot be read"},
		{"[]", "0 commands"},
	} {
		api.expect("POST /", c.body, 400, c.want)
	}
	api.expect("POST /", `[{"client": "runner", "fun": "jobs.list_job", "jid": "20000101000000000000"}, `+ping+"}]",
		404, "20000101000000000000")
	api.expect("GET /keys", "", 404, "is not supported")
	api.with("Content-Type", "application/x-yaml").expect("POST /", "- client: local", 400, "is not supported")
	if jids := f.jids(); len(jids) != jobs {
		t.Errorf("the refused requests have started %d jobs", len(jids)-jobs)
	}
}

func TestSaltAPIAndTheCLIReadTheSameWords(t *testing.T) {
	t.Parallel()
	f, url := newWebFleet(t, "a")
	api := callerOf(t, url).logIn("admin", f.apiToken("admin"))
	request := func(words []string) string {
		body, err := json.Marshal(map[string]any{"client": "local", "tgt": "a", "fun": words[0], "arg": words[1:]})
		must(t, err)
		return string(body)
	}
	for want, words := range map[string][]string{
		`"touch x"`:                       {"cmd.run", "cmd=echo touch x"},
		`"quoted"`:                        {"cmd.run", `cmd="echo quoted"`},
		`"one\ntwo"`:                      {"cmd.run", "cmd=echo one\necho two"},
		`"1"`:                             {"cmd.run", "FOO=1 printenv FOO"},
		`"/"`:                             {"cmd.run", "cwd=/", "python_shell=True", "pwd"},
		`"{\"a\": 1}"`:                    {"cmd.run", "cat", `stdin={"a": 1}`},
		`"x\ny"`:                          {"cmd.run", "cat", "stdin=x\ny"},
		`"a=b"`:                           {"test.echo", "a=b"},
		`{"args":["x"],"kwargs":{"n":2}}`: {"test.arg", "x", "n=2"},
	} {
		api.expect("POST /", request(words), 200, `{"return":[{"a":`+want+`}]}`)
		got, err := json.Marshal(f.run(append([]string{"a"}, words...)...).record(0).Minions["a"].Return)
		if err != nil || string(got) != want {
			t.Errorf("%q returns %s (%v), want %s", words, got, err, want)
		}
	}
	for _, word := range []string{"cwd=/", "stdin=echo touch x", "cmd="} {
		api.expect("POST /", request([]string{"cmd.run", word}), 400, "cmd.run has ")
		f.run("a", "cmd.run", word).expect(64)
	}
}

func TestRevocationStopsAListOfCommands(t *testing.T) {
	t.Parallel()
	f, url := newWebFleet(t, "a")
	command, err := json.Marshal(f.marked(f.held()))
	must(t, err)
	held := fmt.Sprintf(`{"client": "local", "tgt": "a", "fun": "cmd.run", "arg": [%s]}`, command)
	for i, meanwhile := range []func(){func() {}, func() { f.release("all") }} {
		api := callerOf(t, url).logIn("admin", f.apiToken("admin"))
		replied := make(chan struct{})
		go func() {
			defer close(replied)
			api.expect("POST /", "["+held+","+held+"]", 403, "has ended; log in again. This request has started 2")
		}()
		f.awaitMarks(i+1, 0)
		f.brine("users", "revoke", "admin").expect(0)
		meanwhile() // The first command ends at once, or not at all.
		<-replied
		if jids := f.jids(); len(jids) != i+1 {
			t.Errorf("the jobs are %v", jids)
		}
	}
}

func TestAWaitHoldsUpNobodyAndOutlastsItsSessionButNotItsToken(t *testing.T) {
	t.Parallel()
	f, url := newWebFleet(t, "a")
	stranger := callerOf(t, url)
	token := f.apiToken("admin")
	command, err := json.Marshal(f.marked(f.held()))
	must(t, err)
	login := stranger.expect("POST /login", "token_expire=12&username=admin&password="+token.Token, 200, "")
	brief := stranger.with("X-Auth-Token", login.header.Get("X-Auth-Token"))
	var waits sync.WaitGroup
	for range 2 { // As many as there may be large lists.
		waits.Go(func() {
			body := fmt.Sprintf(`[{"client": "runner", "fun": "jobs.list_jobs"}, `+
				`{"client": "local", "tgt": "a", "fun": "cmd.run", "arg": [%s]}]`, command)
			brief.expect("POST /", body, 200, `{"a":"by a"}]}`)
		})
	}
	doomed := f.apiToken("admin")
	ended := make(chan struct{})
	login = stranger.expect("POST /login", "token_expire=12&username=admin&password="+doomed.Token, 200, "")
	revoked := stranger.with("X-Auth-Token", login.header.Get("X-Auth-Token"))
	go func() {
		defer close(ended)
		body := fmt.Sprintf(`{"client": "local", "tgt": "a", "fun": "cmd.run", "arg": [%s]}`, command)
		revoked.expect("POST /", body, 403, "has ended")
	}()
	f.awaitMarks(3, 0)
	lasting := stranger.logIn("admin", token)
	lasting.expect("GET /minions/a", "", 200, `"id":"a"`)
	// This stream's end shows that the master has checked again since those sessions ran out.
	login = stranger.expect("POST /login", "token_expire=15&username=admin&password="+token.Token, 200, "")
	_, events := stranger.with("X-Auth-Token", login.header.Get("X-Auth-Token")).open(http.MethodGet, "/events", "")
	_, err = io.ReadAll(events)
	must(t, err)
	brief.expect("GET /jobs", "", 401, "")
	f.brine("users", "revoke", "admin", doomed.ID).expect(0)
	<-ended
	f.release("all")
	waits.Wait()
}

// awaitEvent reads a stream of server-sent events up to a tag, and returns the tags before it.
func awaitEvent(t *testing.T, lines *bufio.Scanner, tag string) (event bus.Event, before []string) {
	t.Helper()
	for lines.Scan() {
		if got, isTag := strings.CutPrefix(lines.Text(), "tag: "); got == tag && lines.Scan() {
			return parse[bus.Event](t, strings.TrimPrefix(lines.Text(), "data: ")), before
		} else if isTag {
			before = append(before, got)
		}
	}
	t.Fatalf("the stream has ended (%v) with %v and not %s", lines.Err(), before, tag)
	return event, nil
}

func (c caller) events() *bufio.Scanner {
	c.t.Helper()
	r, body := callerOf(c.t, c.url).open(http.MethodGet, "/events?token="+c.headers["X-Auth-Token"], "")
	if r.header.Get("Content-Type") != "text/event-stream" {
		c.t.Fatalf("/events answers %d", r.status)
	}
	return bufio.NewScanner(body)
}

func (c caller) startJob(route, body string) string {
	c.t.Helper()
	return parse[struct{ Return []bus.RunReply }](c.t, c.expect(route, body, 200, `"minions":["`).body).Return[0].JID
}

func TestSaltAPIAsUyuniUsesIt(t *testing.T) {
	t.Parallel()
	f, url := newWebFleet(t, "web1", "web2", "db1")
	f.addUser("uyuni", "--allow", "web*:cmd.run")
	token := f.apiToken("uyuni")
	stranger := callerOf(t, url)
	api := stranger.logIn("uyuni", token)
	events := api.events()
	others := f.run("db1", "test.ping").record(0).JID
	command, err := json.Marshal(f.marked(f.held()))
	must(t, err)
	jid := stranger.startJob("POST /run", fmt.Sprintf(`[{
		"client": "local_async", "username": "uyuni", "password": %q, "eauth": "file",
		"tgt": ["web1", "web2"], "tgt_type": "list", "fun": "cmd.run", "arg": [], "kwarg": {"cmd": %s},
		"metadata": {"suma-action-id": 7},
		"batch": "1", "batch_presence_ping_timeout": 4, "batch_presence_ping_gather_job_timeout": 1}]`,
		token.Token, command))
	f.release("web1")
	f.awaitMarks(2, 1)
	api.expect("POST /", "client=runner&fun=jobs.active", 200, `"Running":[{"web2":0}],"Returned":["web1"]`)
	api.expect("POST /", "client=runner&fun=jobs.lookup_jid&arg="+jid, 200, `{"return":[{"web1":"by web1"}]}`)
	f.release("all")
	done, before := awaitEvent(t, events, "salt/batch/"+jid+"/done")
	data := parse[bus.DoneData](t, string(done.Data))
	if len(data.Done) != 2 || data.Metadata["suma-action-id"] != 7.0 {
		t.Errorf("it is done with %s", done.Data)
	}
	if !slices.Contains(before, "salt/batch/"+jid+"/start") || !slices.Contains(before, "salt/job/"+jid+"/ret/web2") ||
		strings.Contains(fmt.Sprint(before), others) {
		t.Errorf("before that came %v", before)
	}
	record := f.brine("jobs", "show", jid, "--out", "json").record(0)
	s := record.Spec
	if s.BatchDelay != batch.Duration(time.Second) || s.PingTimeout != batch.Duration(5*time.Second) ||
		!s.BatchOptional || record.User != "uyuni" {
		t.Errorf("the job is %+v", record)
	}
	api.expect("GET /jobs/"+jid, "", 200, `"Result":{"web1":{"return":"by web1","retcode":0,"success":true}`)
	list := api.expect("GET /jobs", "", 200, `"`+jid+`":{"Function":"cmd.run"`)
	if strings.Contains(list.body, others) {
		t.Errorf("it sees another's job in %s", list.body)
	}
	api.expect("GET /jobs/"+others, "", 403, "another user's")
	api.expect("GET /minions/db1", "", 200, `{"return":[{}]}`)
	api.expect("POST /", `[{"client": "local", "tgt": "web1", "fun": "cmd.run", "arg": "true"}, `+
		`{"client": "local", "tgt": "db1", "fun": "cmd.run", "arg": "true"}]`,
		403, "This request has started 2")
}

func TestSaltAPIRidesOutAFailover(t *testing.T) {
	t.Parallel()
	c, urls := newWebCluster(t)
	leader := c.awaitLeader()
	followers := c.followers()
	for _, id := range names(3) {
		c.startMinion(id, "--master", c.addresses[followers[0]])
	}
	c.awaitUp(names(3)...)
	api := callerOf(t, urls[leader]).logIn("admin", c.apiToken("admin"))
	api.url = urls[followers[0]]
	events := api.events()
	socket := api.listen(urls[followers[1]])
	command, err := json.Marshal(c.marked(c.held()))
	must(t, err)
	replied := make(chan struct{})
	go func() {
		defer close(replied)
		body := fmt.Sprintf(`{"client": "local_batch", "batch": 1, "tgt": "*", "fun": "cmd.run", "arg": [%s]}`, command)
		api.expect("POST /", body,
			200, `{"return":[{"m001":"by m001"},{"m002":"by m002"},{"m003":"by m003"}]}`)
	}()
	c.awaitMarks(1, 0)
	jid := c.jids()[0]
	c.masters[leader].kill()
	c.release("all")
	callerOf(t, urls[followers[1]]).with("X-Auth-Token", api.headers["X-Auth-Token"]).expect("GET /jobs", "", 200, jid)
	<-replied
	_, before := awaitEvent(t, events, "salt/batch/"+jid+"/done")
	if !slices.Contains(before, "salt/job/"+jid+"/ret/m001") {
		t.Errorf("before its end came %v", before)
	}
	c.expectRanOnce(1, names(3)...)
	socket.await("salt/batch/" + jid + "/done")
	call := first[asyncCall](api, "POST /", "client=runner_async&fun=jobs.lookup_jid&jid="+jid, 200)
	if event, _ := socket.await(call.Tag + "/ret"); !strings.Contains(string(event.Data), `"m003":"by m003"`) {
		t.Errorf("another master's socket has %s", event.Data)
	}
}
