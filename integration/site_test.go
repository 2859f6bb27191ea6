package integration

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A site is web servers in three racks behind a balancer, under constant requests.
//
// Each machine is a minion, a folder and a real HTTP server. The server fails
// while the folder has a file named down, or a version that says "bad".
// So it can have many more machines than the tests on real hosts.
type site struct {
	*fleet
	web    []string
	health string // Where /ID/health is.

	mu      sync.RWMutex // Read-held by each request that the balancer passes on.
	drained map[string]bool
	turn    atomic.Int64

	served, dropped, crowded atomic.Int64
}

func newSite(t *testing.T, n int) *site {
	s := &site{fleet: emptyFleet(t), web: names(n), drained: map[string]bool{}}
	s.startMaster("--auto-accept")
	// The balancer confirms each change once the requests under way are over.
	s.standIn("lb", `cd "$HOME/on-$2" && echo "$1" >>log && echo "$1" >wanted.new && mv wanted.new wanted
		until [ "$(cat confirmed)" = "$1" ]; do [ -e wanted ] || exit 1; sleep 0.02; done`)
	s.standIn("upgrade", `cd "$HOME/on-$BRINE_MINION_ID"; echo upgrade >>log; `+
		`touch down reboot-required; cp ../release version`)
	backends := map[string]*url.URL{}
	for i, id := range s.web {
		must(t, os.Mkdir(s.path("on-"+id), 0o700))
		for name, text := range map[string]string{
			"version": "1-1", "boot": "0", "confirmed": "enable",
			"grains": fmt.Sprintf("{role: web, env: prod, rack: r%d}", i%3),
			"config": fmt.Sprintf("{grains: %s, boot_id_file: %s, reboot_command: 'echo reboot >>%s; touch %s'}",
				s.file(id, "grains"), s.file(id, "boot"), s.file(id, "log"), s.file(id, "rebooting")),
		} {
			s.write("on-"+id+"/"+name, text)
		}
		backends[id] = s.serve(func(w http.ResponseWriter, _ *http.Request) {
			if _, err := os.Stat(s.file(id, "down")); err == nil || strings.Contains(s.text(id, "version"), "bad") {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		})
		s.boot(id)
	}
	s.startMinions("lb01")
	s.awaitUp(s.web...)
	s.health = s.serve(func(w http.ResponseWriter, r *http.Request) {
		httputil.NewSingleHostReverseProxy(backends[strings.Split(r.URL.Path, "/")[1]]).ServeHTTP(w, r)
	}).Host
	s.load(s.serve(func(w http.ResponseWriter, r *http.Request) {
		s.mu.RLock()
		defer s.mu.RUnlock()
		ready := slices.DeleteFunc(slices.Clone(s.web), func(id string) bool { return s.drained[id] })
		httputil.NewSingleHostReverseProxy(backends[ready[int(s.turn.Add(1))%len(ready)]]).ServeHTTP(w, r)
	}))
	return s
}

func (s *site) file(id, name string) string { return s.path("on-"+id, name) }

func (s *site) text(id, name string) string {
	data, _ := os.ReadFile(s.file(id, name)) // There may be none yet.
	return strings.TrimSpace(string(data))
}

func (s *site) boot(id string) { s.startMinion(id, "--config", s.file(id, "config")) }

func (s *site) serve(handle http.HandlerFunc) *url.URL {
	server := httptest.NewServer(handle)
	s.t.Cleanup(server.Close)
	return &url.URL{Scheme: "http", Host: server.Listener.Addr().String()}
}

// load sends requests through the balancer until the test ends.
func (s *site) load(balancer *url.URL) {
	var client sync.WaitGroup
	s.t.Cleanup(client.Wait)
	client.Go(func() {
		for tick := time.Tick(5 * time.Millisecond); s.t.Context().Err() == nil; <-tick {
			response, err := http.Get(balancer.String())
			if err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK {
				s.served.Add(1)
			} else {
				s.dropped.Add(1)
			}
		}
	})
}

// operate plays the balancer's control and the machines' power until a condition holds.
func (s *site) operate(what string, holds func() bool) {
	s.t.Helper()
	eventually(s.t, what, func() bool {
		s.mu.Lock()
		var out [3]int
		for i, id := range s.web {
			wanted := s.text(id, "wanted")
			if wanted != "" && wanted != s.text(id, "confirmed") {
				s.drained[id] = wanted == "drain"
				s.write("on-"+id+"/confirmed", wanted)
			}
			if s.drained[id] {
				out[i%3]++
			}
		}
		s.mu.Unlock()
		if slices.Max(out[:]) > 1 {
			s.crowded.Add(1)
		}
		for _, id := range s.web {
			if os.Remove(s.file(id, "rebooting")) == nil {
				s.minions[id].kill()
				s.write("on-"+id+"/boot", s.text(id, "boot")+"1")
				must(s.t, errors.Join(os.Remove(s.file(id, "reboot-required")), os.Remove(s.file(id, "down"))))
				s.boot(id)
			}
		}
		return holds()
	})
}

// patch starts the example, with the site's own upgrade, address and times.
func (s *site) patch(timeout string) *process {
	data, err := os.ReadFile("../examples/patch.yaml")
	must(s.t, err)
	text := strings.NewReplacer(
		"pkg.upgrade, kwarg: {with_new_pkgs: true}", "cmd.run, arg: [upgrade]",
		"kwarg: {if_required: true}", `onlyif: test -f $HOME/on-$BRINE_MINION_ID/reboot-required`,
		"localhost:8080", s.health+"/$BRINE_TARGET_ID",
		"timeout: 2m, interval: 2s, stable: 10s", "timeout: "+timeout+", interval: 50ms, stable: 100ms",
	).Replace(string(data))
	return s.run("-f", s.write("patch.yaml", text))
}

func (p *process) over() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

func TestPatchingDropsNoRequestThoughTheMasterIsKilled(t *testing.T) {
	t.Parallel()
	s := newSite(t, 30)
	s.write("release", "2-1")
	run := s.patch("2m")
	for _, id := range []string{"m005", "m010", "m015"} { // In steps, each well within a wait's patience.
		s.operate(id+" is upgraded", func() bool { return s.text(id, "version") == "2-1" })
	}
	s.master.kill()
	s.startMaster()
	s.operate("m023 is upgraded", func() bool { return s.text("m023", "version") == "2-1" })
	s.operate("the job has ended", run.over)
	record := run.record(0)
	expectCounts(t, record, "30 ok")
	for _, id := range s.web {
		log := strings.Fields(s.text(id, "log"))
		if !slices.Equal(log, []string{"drain", "upgrade", "reboot", "enable"}) {
			t.Errorf("%s went through %v", id, log)
		}
		if calls := record.Minions[id].Calls; len(calls) != 5 || calls[3].Attempts < 2 {
			t.Errorf("%s has the calls %+v", id, calls)
		}
	}

	s.write("release", "bad-1")
	run = s.patch("1s")
	s.operate("the bad job has ended", run.over)
	record = run.record(1)
	expectCounts(t, record, "1 failed, 29 skipped")
	if !strings.Contains(record.Reason, "canary") || !s.drained["m001"] || s.text("m002", "version") != "2-1" {
		t.Errorf("it ended for %q, with %v drained", record.Reason, s.drained)
	}
	if s.dropped.Load() > 0 || s.served.Load() < 100 || s.crowded.Load() > 0 {
		t.Errorf("%d requests were served and %d dropped; two of a rack were out %d times",
			s.served.Load(), s.dropped.Load(), s.crowded.Load())
	}
}
