package fleet

import (
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nkeys"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/uplink"
)

// siteBench has the sites east and west, each with one relay and one minion of the same name.
type siteBench struct {
	*bench
	linked map[uplink.Link]bool
}

func newSiteBench(t *testing.T) *siteBench {
	b := &siteBench{newBench(t, false), map[uplink.Link]bool{}}
	b.opts.Linked = func(link uplink.Link) bool { return b.linked[link] }
	b.opts.Connected = func(id, _ string) bool { return b.connected[id] }
	for _, name := range []string{"east", "west"} {
		key, _ := nkeys.CreateUser()
		request := bus.SiteRequest{Name: name, ID: name + "*", CA: bus.Fingerprint(nil)}
		request.Key, _ = key.PublicKey()
		terms := bus.TokenTerms{Site: name, Ephemeral: batch.Duration(time.Minute)}
		_, _, err := b.AddSite(b.now, "admin", request)
		if err != nil || b.AddToken(b.now, name, b.now.Add(time.Hour), 1, terms) != nil {
			t.Fatal(err)
		}
		b.Enrol(b.now, Way{NeedsToken: true, Site: name}, "key of "+name, bus.Enrolment{ID: name, Token: name})
	}
	b.restart()
	b.link("east", true)
	b.link("west", true)
	b.now = b.now.Add(time.Hour)
	return b
}

func (b *siteBench) link(site string, isUp bool) {
	b.linked[uplink.Link(site)] = isUp
	b.connected[site] = isUp
	if isUp {
		b.HeardRelay(b.now, uplink.Hello{Site: site, Link: uplink.Link(site)})
		b.Heard(b.now, site, bus.Report{Agent: "A"})
	}
}

func (b *siteBench) expect(id string, want batch.Presence, why string) {
	b.Helper()
	if got := b.Presence(b.now, id, ""); got != want || b.WhyAway(b.now, id) != why {
		b.Errorf("%s is %v (%s), and not %v (%s)", id, got, b.WhyAway(b.now, id), want, why)
	}
}

func TestLostRelayStartsAGraceForItsSiteAlone(t *testing.T) {
	b := newSiteBench(t)
	b.link("east", false)
	b.connected["west"] = false
	b.expect("east", batch.Expected, "site east is unreachable")
	b.expect("west", batch.Absent, "")
	b.now = b.now.Add(b.opts.Grace)
	b.expect("east", batch.Absent, "site east is unreachable")
}

func TestNoEphemeralKeyExpiresWhileItsSiteIsUnreachable(t *testing.T) {
	b := newSiteBench(t)
	wait := func() {
		for range 1000 {
			b.now = b.now.Add(b.SurveyInterval())
			b.Survey(b.now)
		}
	}
	b.link("east", false)
	wait()
	if !b.HasKey("east") {
		t.Fatal("its key has gone")
	}
	b.link("east", true)
	b.connected["east"] = false
	wait()
	if b.HasKey("east") {
		t.Error("its key stays, though its relay is back without it")
	}
}

func TestGraceGrowsWithTheMinionsThatHaveNoSite(t *testing.T) {
	b := newSiteBench(t)
	b.opts.GracePace = time.Second
	b.opts.AutoAccept = true
	for i := range 90 {
		b.Enrol(b.now, Way{}, fmt.Sprint("key", i), bus.Enrolment{ID: fmt.Sprint("m", i)})
	}
	b.restart()
	b.now = b.now.Add(89 * time.Second)
	b.expect("m1", batch.Expected, "")
	b.now = b.now.Add(time.Second)
	b.expect("m1", batch.Absent, "")
	if own, relayed := b.stagger(b.minions["m1"]), b.stagger(b.minions["east"]); own != 30*time.Second || relayed != 0 {
		t.Errorf("the staggers are %s and %s", own, relayed)
	}
}
