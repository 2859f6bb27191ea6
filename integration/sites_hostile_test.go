package integration

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
)

// A rogue has a site's file, and speaks for itself.
type rogue struct {
	*nats.Conn
	t    testing.TB
	link string

	mu    sync.Mutex
	heard []string // Subjects and their data.
}

func (s *remoteSite) endpoint(role string) bus.Endpoint {
	var file struct {
		bus.Profile
		SiteCA string `json:"site_ca"`
	}
	must(s.t, document.Decode("", s.read(s.name+".yaml"), &file))
	endpoint, err := file.Endpoint()
	must(s.t, err)
	endpoint.Role = role
	return endpoint
}

func (s *remoteSite) newRogue() *rogue {
	ignoreErrors := nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})
	nc, err := s.endpoint("relay").Dial(s.t.Context(), nats.NoReconnect(), ignoreErrors)
	must(s.t, err)
	s.t.Cleanup(nc.Close)
	connection, err := nc.GetClientID()
	must(s.t, err)
	link := fmt.Sprintf("brine.uplink.%.10s.%s.%d", nc.ConnectedServerId(), s.name, connection)
	r := &rogue{Conn: nc, t: s.t, link: link}
	for _, subject := range []string{r.link + ".down.>", ">", "brine.>", "brine.to.>", "brine.uplink.>"} {
		_, err := nc.Subscribe(subject, func(msg *nats.Msg) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.heard = append(r.heard, msg.Subject+" "+string(msg.Data))
		})
		must(s.t, err)
	}
	eventually(s.t, "the rogue is sent its keys", func() bool {
		r.up("open", "", "")
		return r.hasHeard("down.keys")
	})
	go func() { // Or the master would hang up on it for its silence.
		for tick := time.Tick(time.Second); !r.IsClosed(); <-tick {
			r.up("open", "", "")
		}
	}()
	return r
}

func (r *rogue) hasHeard(text string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Contains(strings.Join(r.heard, "\n"), text)
}

func (r *rogue) await(text string) {
	eventually(r.t, "the rogue hears "+text, func() bool { return r.hasHeard(text) })
}

func (r *rogue) up(subject, jid, data string) {
	msg := nats.Msg{Subject: r.link + ".up." + subject, Header: nats.Header{bus.JobHeader: {jid}}, Data: []byte(data)}
	_ = r.PublishMsg(&msg) // The master may have hung up on it.
}

// pose says that some minions are connected, and waits until the master has taken all that it has sent.
func (r *rogue) pose(own string, others ...string) {
	agent := fmt.Sprint("A", time.Now().UnixNano())
	for _, id := range append(others, own) {
		const presence = `{"come": ["brine.to.%s._", "brine.to.%[1]s.%s", "brine.to.%[1]s.*"]}`
		r.up("presence", "", fmt.Sprintf(presence, id, agent))
		const hello = `{"v": 1, "agent": %q, "hello": {"number": 1, "release": "rogue", "grains": {"site": "west"}}}`
		r.up("brine.from."+id+".hello", "", fmt.Sprintf(hello, agent))
	}
	r.await("brine.to." + own + "." + agent)
}

func TestHostileRelayChangesNothingBeyondItsSite(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "hq", "away")
	f.killMinion("away")
	west := f.addSite("west", "west-*")
	west.startRelay("r1")
	west.join("west-1")
	east := f.addSite("east", "*") // Not even the widest glob gives it a minion that has joined elsewhere.
	honest := east.startRelay("r2")
	east.join("east-1", "east-2")
	honest.kill()
	for _, role := range []string{"", "user admin", "minion hq", "FLEET", "SITES", "STORE", "SYS"} {
		if nc, err := east.endpoint(role).Dial(t.Context()); err == nil {
			nc.Close()
			t.Errorf("a site's key connects as %q", role)
		}
	}

	r := east.newRogue()
	jid := strings.TrimSpace(f.brine("run", "--async", "-L", "hq,west-1", "cmd.run", f.marked(f.held())).expect(0))
	f.awaitMarks(2, 0)
	for _, id := range []string{"hq", "west-1"} {
		forged := fmt.Sprintf(`{"v": 1, "jid": %q, "agent": "A", "state": "finished", "result": {"retcode": 7}}`, jid)
		r.up("brine.from."+id+".return", jid, forged)
		_ = r.Publish("brine.from."+id+".return", []byte(forged))
		r.up("brine.to."+id+"._", jid, fmt.Sprintf(`{"v": 1, "kind": "probe", "jid": %q, "kill": true}`, jid))
	}
	r.up("brine.api.admin.jobs.cancel", "", fmt.Sprintf(`{"jid": %q}`, jid))
	r.up("brine.login", "", `{"op": "refused"}`)
	r.up("hello", "", `{"name": "r1", "site": "west"}`)
	r.pose("east-1", "hq", "west-1", "away", "*", ">")
	expectCounts(t, f.run("away", "test.ping").record(3), "1 down")
	if matched := f.brine("run", "--preview-target", "-G", "site:west").expect(0); strings.Contains(matched, "east") {
		t.Errorf("a claim has moved a minion to another site: %s", matched)
	}

	// It ignores a revocation.
	f.brine("keys", "delete", "east-1").expect(0)
	f.startMinion("east-1", "--data-dir", "anew")
	f.awaitUp("east-1")
	r.pose("east-2", "east-1")
	expectCounts(t, f.run("east-1", "cmd.run", "echo confidential").record(0), "1 ok")

	// It floods, until the master hangs up.
	flood := fmt.Sprintf(`{"v": 1, "jid": %q, "agent": "A", "output": {"text": "%0*d"}}`, jid, 2000, 0)
	var flooding sync.WaitGroup
	flooding.Go(func() {
		// A long list spends so much of its budget that even a slow machine sends more than that.
		list := `{"gone": [` + strings.Repeat(`"brine.to.east-2.AAAAAAAAAAAAAAAA", `, 1999) + `""]}`
		for !r.IsClosed() && t.Context().Err() == nil {
			for range 10 {
				r.up("brine.from.east-2.output", jid, flood)
			}
			r.up("presence", "", list)
		}
	})
	f.release("all")
	record, err := f.client.Watch(t.Context(), jid, nil)
	must(t, err)
	expectCounts(t, record, "2 ok")
	f.master.awaitLog("it sends more than its share")
	flooding.Wait()

	// Nor does it get a new share by connecting again and again.
	began := time.Now()
	for admitted := range 100 {
		nc, err := east.endpoint("relay").Dial(t.Context(), nats.NoReconnect())
		if err != nil {
			break
		}
		nc.Close()
		if admitted > 8+int(time.Since(began).Seconds()) {
			t.Fatalf("it has connected %d times in %s", admitted, time.Since(began))
		}
	}

	for _, secret := range []string{"brine.to.hq", "west-1", "confidential", "brine.event", jid} {
		if r.hasHeard(secret) {
			t.Errorf("it has heard of %s", secret)
		}
	}
	if minions := f.brine("minions", "-L", "hq,west-1,away,east-1").expect(0); strings.Contains(minions, "rogue") {
		t.Errorf("it has spoken for another's minion:\n%s", minions)
	}
}
