package integration

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestHealthChecks(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a")
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/sick":
			w.WriteHeader(http.StatusServiceUnavailable)
		case "/moved":
			http.Redirect(w, r, "/sick", http.StatusFound)
		case "/hangs":
			<-r.Context().Done()
		}
		body, _ := io.ReadAll(r.Body)
		got := r.Method + r.URL.Path + r.Header.Get("X-A") + string(body)
		fmt.Fprintf(w, `{"got": %q}`, got) //nolint:gosec // No browser reads it.
	})
	plain := httptest.NewServer(handler)
	secure := httptest.NewUnstartedServer(handler)
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer plain.Close()
	defer secure.Close()
	addresses := strings.NewReplacer(
		"URL", plain.URL,
		"TLS", secure.URL,
		"OPEN", strings.Replace(plain.Listener.Addr().String(), ":", " ", 1),
		"CLOSED", strings.Replace(freeAddress(), ":", " ", 1),
	)
	for _, c := range []struct {
		call string
		code int
		want string
	}{
		{"http.query URL/$BRINE_TARGET_ID status=True", 0, `"status": 200`},
		{
			"http.query URL/$BRINE_TARGET_ID method=post data=D header_dict={\"X-A\":\"H\"} decode=true",
			0,
			`"got": "POST/aHD"`,
		},
		{"http.query URL/sick", 1, "HTTP 503"},
		{"http.query URL/sick status=[200,503]", 0, `"status": 503`},
		{"http.query URL/moved", 1, "HTTP 503"},
		{"http.query URL/moved status=302", 0, `"status": 302`},
		{"http.query URL/ match=healthy", 1, "does not contain"},
		{"http.query URL/hangs timeout=0.2", 1, "timed out after 200ms"},
		{"http.query TLS", 1, "certificate"},
		{"http.query TLS verify_ssl=false", 0, `"status": 200`},
		{"network.connect OPEN", 0, "Successfully connected to 127.0.0.1 (127.0.0.1)"},
		{"network.connect CLOSED", 1, `"result": false`},
	} {
		args := append([]string{"a"}, strings.Fields(addresses.Replace(c.call))...)
		got := f.run(args...).record(c.code).Minions["a"].Return
		if !strings.Contains(string(got), c.want) {
			t.Errorf("%s returned %s, want %s", c.call, got, c.want)
		}
	}
}
