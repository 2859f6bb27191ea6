package integration

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"
)

func TestSaltAPIStreamsTheSameValues(t *testing.T) {
	t.Parallel()
	ids := []string{"a", "b", "c", "d", "e", "f"}
	f, address := newWebFleet(t, append(ids, "gone")...)
	f.killMinion("gone")
	api := callerOf(t, address).logIn("admin", f.apiToken("admin"))
	// Each return but a's fits in its event, and together they are more than a request holds.
	script := `n=250000; [ $BRINE_MINION_ID = a ] && n=900000; head -c $n /dev/zero | tr '\0' $BRINE_MINION_ID`
	call := "&tgt=*&fun=cmd.run&arg=" + url.QueryEscape(script)
	full := api.expect("POST /", "client=local&full_return=true"+call, 200, `"outcome":"down"`).body
	_, rest, _ := strings.Cut(full, `{"jid":"`)
	jid, rest, _ := strings.Cut(rest, `"`)
	if !strings.HasPrefix(rest, `,"ret":"`) || !json.Valid([]byte(full)) {
		t.Fatalf("full_return gives %.200s", full)
	}
	runner := "client=runner&jid=" + jid + "&fun=jobs."
	for _, c := range []struct{ route, body, each, rest string }{
		{"POST /", "client=local" + call, `%q:%q`, `"gone":false}]}`},
		{"POST /", runner + "lookup_jid", `%q:%q`, `{"return":[{"`},
		{"POST /", runner + "list_job", `%q:{"return":%q,"retcode":0,"success":true}`, `"Function":"cmd.run"`},
		{"POST /", runner + "print_job", `%q:{"return":%q`, `{"return":[{"` + jid},
		{"GET /jobs/" + jid, "", `%q:%q`, `"info":[{"jid"`},
		{"POST /", "client=local_batch" + call, `{%q:%q}`, `{"gone":false}]}`},
	} {
		body := api.expect(c.route, c.body, 200, c.rest).body
		if !json.Valid([]byte(body)) {
			t.Errorf("%s %s is not JSON", c.route, c.body)
		}
		for _, id := range ids {
			size := 250_000
			if id == "a" {
				size = 900_000
			}
			if strings.Count(body, fmt.Sprintf(c.each, id, strings.Repeat(id, size))) != 1 {
				t.Errorf("%s %s does not have the return of %s once", c.route, c.body, id)
			}
		}
	}
	api.expect("POST /", "client=local_batch&raw=true"+call, 200, `"return":"`+strings.Repeat("a", 900_000)+`"`)
	api.expect("POST /", "client=runner_async&fun=jobs.lookup_jid&jid="+jid, 413, "use the client runner")
}
