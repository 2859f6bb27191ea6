package integration

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/brine/brine/bus"
)

// A replay sends the requests that are in the source of salt-api's clients, and reads the replies as those do.
type replay struct {
	*fleet
	url string
	// token is the admin's.
	token string
}

func TestSaltAPIClients(t *testing.T) {
	t.Parallel()
	f := emptyFleet(t)
	address := freeAddress()
	f.startMaster("--http", address)
	ids := []string{"db1", "gone", "new1", "new2", "new3", "web1", "web2"}
	for _, id := range ids {
		f.startMinion(id)
	}
	eventually(t, "all ask to be accepted", func() bool {
		keys, err := f.client.Keys(t.Context(), bus.KeysRequest{})
		return err == nil && len(keys) == len(ids)
	})
	_, err := f.client.AcceptKeys(t.Context(), bus.KeysRequest{Match: "[dgw]*"})
	must(t, err)
	f.awaitUp("db1", "gone", "web1", "web2")
	f.killMinion("gone")
	r := replay{f, "http://" + address, f.apiToken("admin").Token}
	t.Run("pepper", r.pepper)
	t.Run("Jenkins", r.jenkins)
	t.Run("Rundeck", r.rundeck)
	t.Run("salt-netapi-client", r.netapiClient)
	t.Run("SaltGUI", r.saltGUI) // It changes the keys.
}

func (r replay) credentials() string {
	return fmt.Sprintf(`"username": "admin", "password": %q, "eauth": "pam"`, r.token)
}

// first returns the first value of a reply.
func first[T any](c caller, route, body string, status int) T {
	c.t.Helper()
	reply := parse[struct{ Return []T }](c.t, c.expect(route, body, status, `"return":[`).body)
	if len(reply.Return) != 1 {
		c.t.Fatalf("%s has %d values", body, len(reply.Return))
	}
	return reply.Return[0]
}

func expectJSON(t testing.TB, what string, got any, want string) {
	t.Helper()
	if text, err := json.Marshal(got); err != nil || string(text) != want {
		t.Errorf("%s is %s (%v)\nand not %s", what, text, err, want)
	}
}

// A callResult is that of a runner or of wheel.
type callResult struct {
	Fun, JID, User string
	Success        bool
	Return         json.RawMessage
}

type fullCall struct {
	Tag  string
	Data callResult
}

type asyncCall struct {
	Tag, JID string
	Return   json.RawMessage
}

type jobInfo struct {
	JID       string
	Function  string
	StartTime string
	Minions   []string
	Result    map[string]struct {
		Return  json.RawMessage
		Retcode int
	}
}

// wheel checks the return of a wheel function.
func (c caller) wheel(fields, want string) {
	c.t.Helper()
	call := first[fullCall](c, "POST /", `{"client": "wheel", `+fields+"}", 200)
	if !call.Data.Success || call.Tag != "salt/wheel/"+call.Data.JID || !strings.HasPrefix(call.Data.Fun, "wheel.") {
		c.t.Errorf("%s answers %+v", fields, call)
	}
	expectJSON(c.t, fields, call.Data.Return, want)
}

// poll asks for a job until every one of its minions has a result.
func (c caller) poll(t *testing.T, jid string) (info jobInfo, body string) {
	t.Helper()
	eventually(t, jid+" has its results", func() bool {
		body = c.expect("GET /jobs/"+jid, "", 200, "").body
		info = parse[struct{ Info []jobInfo }](t, body).Info[0]
		return len(info.Result) == len(info.Minions)
	})
	return info, body
}

// pepper is that of 0.7 with --run-uri.
func (r replay) pepper(t *testing.T) {
	api := callerOf(t, r.url)
	type token struct {
		Token, Name string
		Expire      float64
	}
	reply := api.expect("POST /token", "{"+r.credentials()+"}", 200, "")
	auth := parse[[]token](t, reply.body)[0]
	if auth.Name != "admin" || auth.Expire < float64(time.Now().Unix()+30) || reply.header.Get("Set-Cookie") != "" {
		t.Errorf("/token answers %s with %v", reply.body, reply.header)
	}
	api.expect("POST /token", `{"username": "admin", "password": "wrong", "eauth": "pam"}`, 401, "")
	low := func(fields string) string {
		return fmt.Sprintf(`[{%s, "full_return": true, "token": %q}]`, fields, auth.Token)
	}
	const call = `"tgt_type": "glob", "tgt": "web*", "fun": "cmd.run", "batch": null, "arg": ["pwd; exit 3", "cwd=/"]`
	returns := first[map[string]struct {
		Ret, JID string
		Retcode  int
	}](api, "POST /run", low(`"client": "local", `+call), 200)
	if len(returns) != 2 || returns["web2"].Ret != "/" || returns["web2"].Retcode != 3 {
		t.Errorf("the returns are %+v", returns)
	}
	jid := returns["web1"].JID
	for fields, want := range map[string]string{
		`"fun": "manage.up"`:                                  `["db1","web1","web2"]`,
		`"fun": "manage.up", "tgt": "web*"`:                   `["web1","web2"]`,
		`"fun": "manage.down"`:                                `["gone"]`,
		`"fun": "manage.down", "tgt": "nobody"`:               `[]`,
		`"fun": "jobs.lookup_jid", "jid": ` + jid:             `{"web1":"/","web2":"/"}`,
		`"fun": "jobs.lookup_jid", "arg": ["` + jid + `"]`:    `{"web1":"/","web2":"/"}`,
		`"fun": "manage.status", "tgt": "g*", "timeout": 120`: `{"up":[],"down":["gone"]}`,
	} {
		full := first[fullCall](api, "POST /run", low(`"client": "runner", `+fields), 200)
		expectJSON(t, fields, full.Data.Return, want)
	}
	full := first[fullCall](api, "POST /run", low(`"client": "runner", "fun": "jobs.print_job", "jid": `+jid), 200)
	job := parse[map[string]jobInfo](t, string(full.Data.Return))[jid]
	if full.Data.Fun != "runner.jobs.print_job" || job.Function != "cmd.run" || job.Result["web1"].Retcode != 3 {
		t.Errorf("the job is printed as %s by %s", full.Data.Return, full.Data.Fun)
	}
}

func (r replay) jenkins(t *testing.T) {
	api := callerOf(t, r.url).with("Content-Type", "application/json")
	login := api.expect("POST /login", "{"+r.credentials()+"}", 200, "")
	// With Tornado's name, it would look for a job under return and not under info.
	if server := login.header.Get("Server"); server == "" || strings.Contains(server, "TornadoServer") {
		t.Errorf("the server is %q", server)
	}
	api = api.with("X-Auth-Token", parse[struct{ Return []struct{ Token string } }](t, login.body).Return[0].Token)
	// One argument is no list, and of a keyword's values only JSON and whole numbers are not text.
	const call = `"full_return": true, "tgt_type": "glob", "fun": "cmd.run", "arg": "echo $A; exit 3", ` +
		`"kwarg": {"python_shell": "True", "clean_env": "False", "timeout": "30.5", "env": {"A": "b"}}`
	job := first[bus.RunReply](api, "POST /minions", `{"client": "local_async", "tgt": "web*", `+call+"}", 202)
	info, _ := api.poll(t, job.JID)
	expectJSON(t, "the result", info.Result, `{"web1":{"Return":"b","Retcode":3},"web2":{"Return":"b","Retcode":3}}`)

	subset := first[map[string]struct{ Retcode int }](api,
		"POST /", `{"client": "local_subset", "sub": 2, "tgt": "*", `+call+"}", 200)
	expectJSON(t, "the subset", slices.Collect(maps.Values(subset)), `[{"Retcode":3},{"Retcode":3}]`)
	api.expect("POST /", `{"client": "local", "tgt": "db1", "expr_form": "glob", "fun": "test.sleep", "arg": 0, `+
		`"kwarg": {}}`, 200, `{"return":[{"db1":true}]}`)
	api.expect("POST /", `{"client": "runner", "fun": "manage.down", "kwarg": {"removekeys": "False"}}`,
		200, `{"return":[["gone"]]}`)
	api.expect("POST /minions", `{"client": "local_batch", "tgt": "*", "fun": "test.ping"}`, 400, "send it to /")
}

func (r replay) rundeck(t *testing.T) {
	api := callerOf(t, r.url).with("Content-Type", "application/x-www-form-urlencoded")
	api = api.with("Content-Encoding", "UTF-8")
	const submission = "fun=cmd.run_all&tgt=db1&arg=pwd%3B+exit+2&arg=cwd%3D%2F"
	api.expect("POST /minions", submission, 401, "")
	login := api.expect("POST /login", "username=admin&eauth=pam&password="+r.token, 200, "")
	session := login.header.Get("X-Auth-Token")
	api.with("Cookie", "session_id="+session).expect("GET /logout", "", 400, "X-Auth-Token")
	api = api.with("X-Auth-Token", session)
	// It prints return as Java does and parses that again, which a value with spaces or slashes would break.
	reply := api.expect("POST /minions", submission, 202, "").body
	jid := regexp.MustCompile(`\d{20}`).FindString(reply)
	want := fmt.Sprintf(`{"return":[{"jid":%q,"minions":["db1"]}],"_links":{"jobs":[{"href":"/jobs/%[1]s"}]}}`, jid)
	if reply != want {
		t.Errorf("the reply is %s", reply)
	}
	_, body := api.poll(t, jid)
	lists := parse[map[string][]map[string]json.RawMessage](t, body) // Every value must be a list.
	ran := parse[struct {
		Retcode        int
		Stdout, Stderr *string
	}](t, string(lists["return"][0]["db1"]))
	expectJSON(t, "the return", ran, `{"Retcode":2,"Stdout":"/","Stderr":""}`)
	api.expect("POST /minions", "fun=test.ping&tgt=nobody", 202, `{"return":[{}],"_links":{"jobs":[]}}`)
	api.expect("GET /logout", "", 200, "cleared")
	api.expect("GET /jobs/"+jid, "", 401, "")
}

func (r replay) netapiClient(t *testing.T) {
	r.addUser("uyuni", "--allow", "web*:test.*")
	stranger := callerOf(t, r.url)
	admin := stranger.logIn("admin", bus.APIToken{Token: r.token})
	api := stranger.logIn("uyuni", r.apiToken("uyuni"))
	socket := api.listen(r.url)
	stranger.expect("GET /ws/"+strings.Repeat("0", 64), "", 401, "log in")
	stranger.with("Cookie", "session_id="+api.headers["X-Auth-Token"]).expect("GET /ws", "", 401, "no cookie")

	start := func(c caller, fun string, action int) string {
		return c.startJob("POST /", fmt.Sprintf(`[{"client": "local_async", "tgt": ["web1"], "tgt_type": "list", `+
			`"fun": %q, "metadata": {"suma-action-id": %d}}]`, fun, action))
	}
	othersJob := start(admin, "test.ping", 7)
	othersCall := first[asyncCall](admin, "POST /", `[{"client": "runner_async", "fun": "manage.up"}]`, 200)
	start(api, "test.version", 8)
	jid := start(api, "test.ping", 7)
	returned, before := socket.await("salt/job/" + jid + "/ret/web1")
	expectJSON(t, "the return", parse[bus.ReturnData](t, string(returned.Data)).Return, "true")
	for _, event := range before {
		if strings.Contains(event.Tag, othersJob) || strings.HasPrefix(event.Tag, othersCall.Tag) {
			t.Errorf("it hears another's %s", event.Tag)
		}
	}

	// This is how it gets the returns that came before its listener was there.
	lookup := `[{"client": "runner_async", "fun": "jobs.lookup_jid", "kwarg": {"jid": "%s"}}]`
	call := first[asyncCall](api, "POST /", fmt.Sprintf(lookup, jid), 200)
	event, before := socket.await(call.Tag + "/ret")
	result := parse[callResult](t, string(event.Data))
	expectJSON(t, "the event", result, fmt.Sprintf(
		`{"Fun":"runner.jobs.lookup_jid","JID":%q,"User":"uyuni","Success":true,"Return":%s}`, call.JID, call.Return))
	expectJSON(t, "the reply", call.Return, `{"web1":true}`)
	ofRunner := func(e bus.Event) bool { return regexp.MustCompile(`^salt/run/\d+/ret$`).MatchString(e.Tag) }
	i := slices.IndexFunc(before, ofRunner)
	if i < 0 || !ofRunner(event) {
		t.Fatalf("before %s came %v", event.Tag, before)
	}
	listed := parse[callResult](t, string(before[i].Data))
	info := parse[jobInfo](t, string(listed.Return))
	if listed.Fun != "runner.jobs.list_job" || info.JID != jid || string(info.Result["web1"].Return) != "true" {
		t.Errorf("the job comes as %s", before[i].Data)
	}
	api.expect("POST /", fmt.Sprintf(lookup, othersJob), 403, "another user's")
	api.expect("POST /", fmt.Sprintf(lookup, call.JID), 404, "stores none of those")
	api.expect("GET /jobs/"+call.JID, "", 404, "stores none of those")

	search := func(c caller, kwarg string, want ...string) {
		t.Helper()
		body := `[{"client": "runner", "fun": "jobs.list_jobs", "kwarg": {` + kwarg + `}}]`
		jobs := first[map[string]jobInfo](c, "POST /", body, 200)
		if got := slices.Sorted(maps.Keys(jobs)); !slices.Equal(got, want) {
			t.Errorf("%s finds %v, and not %v", kwarg, got, want)
		}
		for _, job := range jobs {
			_, err := time.Parse("2006, Jan 02 15:04:05.000000", job.StartTime)
			must(t, err)
		}
	}
	search(api, `"search_metadata": {"suma-action-id": 7}`, jid)
	search(admin, `"search_metadata": {"suma-action-id": 7.0, "other": 1}`, othersJob, jid)
	search(admin, `"search_metadata": {"suma-action-id": "7"}`)
	search(admin, `"search_function": ["*.ping", "x"], "search_target": "?eb1"`, othersJob, jid)

	admin.wheel(`"fun": "key.list", "match": "unaccepted"`, `{"minions_pre":["new1","new2","new3"]}`)
	api.expect("POST /", `[{"client": "wheel", "fun": "key.list_all"}]`, 403, "may not")
	api.expect("POST /logout", "", 200, `{"return":"Your token has been cleared"}`)
	if err := socket.awaitEnd(); websocket.CloseStatus(err) != websocket.StatusPolicyViolation {
		t.Errorf("after a logout the socket ends with %v", err)
	}
	if strings.Contains(r.master.stderr.String(), api.headers["X-Auth-Token"]) {
		t.Error("the master's log has the token of the socket's URL")
	}
}

func (r replay) saltGUI(t *testing.T) {
	logIn := func(user string) caller {
		api := callerOf(t, r.url).with("Content-Type", "text/plain;charset=UTF-8").with("Sec-Fetch-Site", "same-origin")
		body := fmt.Sprintf(`{"eauth": "pam", "password": %q, "username": %q}`, r.apiToken(user).Token, user)
		login := first[struct {
			Token string
			Perms []string
		}](api.with("X-Auth-Token", ""), "POST /login", body, 200)
		if len(login.Perms) == 0 {
			t.Errorf("it turns %s away", user)
		}
		return api.with("X-Auth-Token", login.Token)
	}
	r.addUser("viewer", "--role", "read-only")
	viewer := logIn("viewer")
	viewer.expect("POST /", `{"client": "wheel", "fun": "config.values"}`, 400, "is not supported")
	viewer.wheel(`"fun": "key.list_all"`, `{"local":[],"minions":["db1","gone","web1","web2"],"minions_denied":[],`+
		`"minions_pre":["new1","new2","new3"],"minions_rejected":[]}`)
	viewer.wheel(`"fun": "minions.connected"`, `["db1","web1","web2"]`)
	viewer.expect("POST /", `{"client": "wheel", "fun": "key.accept", "match": "*"}`, 403, "may not")
	viewer.expect("POST /", `{"client": "runner", "fun": "jobs.active", "full_return": false}`, 200, `{"return":[{`)

	fingers := first[fullCall](viewer, "POST /", `{"client": "wheel", "fun": "key.finger", "match": "*"}`, 200)
	finger := parse[map[string]map[string]string](t, string(fingers.Data.Return))["minions_pre"]["new1"]
	sum, err := hex.DecodeString(strings.ReplaceAll(finger, ":", ""))
	must(t, err)
	keys, err := r.client.Keys(t.Context(), bus.KeysRequest{Match: "new1"})
	must(t, err)
	if keys[0].Fingerprint != "SHA256:"+base64.RawURLEncoding.EncodeToString(sum) {
		t.Errorf("the fingerprint %s comes as %s", keys[0].Fingerprint, finger)
	}

	api := logIn("admin")
	grains := first[map[string]json.RawMessage](api,
		"POST /", `{"client": "local", "fun": "grains.items", "tgt_type": "list", "tgt": "db1"}`, 200)
	expectJSON(t, "the grains", parse[struct{ ID string }](t, string(grains["db1"])), `{"ID":"db1"}`)
	events := api.events()
	api.wheel(`"fun": "key.accept", "match": "new1"`, `{"minions":["new1"]}`)
	event, _ := awaitEvent(t, events, "salt/auth")
	expectJSON(t, "the event", parse[struct{ ID, Act string }](t, string(event.Data)), `{"ID":"new1","Act":"accept"}`)
	api.wheel(`"fun": "key.reject", "match": "new2,web1"`, `{"minions":["web1"],"minions_rejected":["new2"]}`)
	api.wheel(`"fun": "key.accept_dict", "match": {"minions_pre": ["new3"]}`, `{"minions":["new3"]}`)
	api.wheel(`"fun": "key.delete_dict", "match": {"minions_pre": ["web2"]}`, `{"minions":["web2"]}`)
	api.wheel(`"fun": "key.delete", "match": "gone"`, `{}`)
	api.wheel(`"fun": "key.name_match", "match": "[gn]*"`, `{"minions":["new1","new3"],"minions_rejected":["new2"]}`)
	var audited []string
	must(t, r.client.Audit(t.Context(), bus.AuditRequest{Action: "keys.delete"}, func(entry bus.AuditEntry) error {
		audited = append(audited, entry.User+" "+entry.Name)
		return nil
	}))
	expectJSON(t, "the audit trail", audited, `["admin gone"]`)
	api.expect("POST /logout", "{}", 200, "")
}
