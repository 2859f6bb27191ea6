package integration

import (
	"errors"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/brine/brine/bus"
)

// The master's folder still has the old key when it starts again.
func TestMasterThatMissedARotationGivesTheOldKeyNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.awaitAllUp()
	absent := c.followers()[0]
	stale := c.profile()
	stale.Masters = []string{c.addresses[absent]}
	endpoint, err := stale.Endpoint()
	must(t, err)
	c.masters[absent].stop()
	c.brine("users", "rotate", "admin", "--profile-out", "new.yaml").expect(0)

	c.startMember(absent)
	eventually(t, "the old key is refused", func() bool {
		nc, err := endpoint.Dial(t.Context(), nats.NoReconnect(), nats.CustomInboxPrefix(bus.InboxPrefix("admin")))
		if err != nil {
			return errors.Is(err, nats.ErrAuthorization)
		}
		defer nc.Close()
		for deadline := time.Now().Add(patience); !nc.IsClosed() && time.Now().Before(deadline); {
			_, err := nc.Request(bus.APISubject("admin", bus.VerbQueueState), []byte("{}"), time.Second)
			if err == nil {
				t.Fatal("the leader has served the old key")
			}
		}
		return false
	})
	eventually(t, "the refusal is audited", func() bool {
		return c.as("new", "audit", "--refused", "--action", "login.fail").expect(0) != ""
	})
}

func TestRotationEndsTheAdminsSessionsAndFailedLoginsAreAudited(t *testing.T) {
	t.Parallel()
	f, url := newWebFleet(t)
	token := f.apiToken("admin")
	api := callerOf(t, url).logIn("admin", token)
	f.brine("users", "rotate", "admin", "--profile-out", "new.yaml").expect(0)
	api.expect("GET /jobs", "", 401, "")
	for _, name := range []string{"admin", "misplaced-secret"} {
		body := `{"username": "` + name + `", "password": "` + token.Token + `", "eauth": "brine"}`
		callerOf(t, url).expect("POST /login", body, 401, "")
	}
	trail := f.as("new", "audit", "--refused", "--action", "login.fail").expect(0)
	expectMatch(t, trail, `"login.fail","name":"admin","detail":"from 127.0.0.1:\d+ by token"`)
	expectMatch(t, trail, `"login.fail","detail":"from 127.0.0.1:\d+ by token"`)

	token = parse[bus.APIToken](t, f.as("new", "users", "token", "admin", "--out", "json").expect(0))
	callerOf(t, url).logIn("admin", token).expect("GET /jobs", "", 200, "")
}
