package users

import (
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nkeys"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

var (
	epoch     = time.Unix(1e9, 0)
	directory = access.Directory{
		Issuer:   "https://id.example.com",
		Lifetime: time.Hour,
		Groups:   []access.Group{{Name: "sre", Rights: bus.User{Role: bus.RoleAdmin}}},
	}
)

func newUsers() *Users { return New(new(effects.Turn), directory, func(string) bool { return false }) }

func newKey() string {
	key, _ := nkeys.CreateUser()
	public, _ := key.PublicKey()
	return public
}

func signOnRequest(subject, name string) access.LoginRequest {
	r := access.LoginRequest{Op: access.SignOn, Key: newKey(), SpareKey: newKey()}
	r.Identity = access.Identity{
		Issuer: directory.Issuer, Subject: subject, Name: name, Groups: []string{"sre"}, Code: wire.HashSecret(r.Key),
	}
	return r
}

func signOn(t *testing.T, u *Users, now time.Time, r access.LoginRequest) access.Login {
	t.Helper()
	login, err := u.SignOn(now, r)
	if err != nil {
		t.Fatal(err)
	}
	return login
}

func TestAnyNameGivesAUserOfItsOwn(t *testing.T) {
	u := newUsers()
	names := []string{"李", "_fleet", "admin", "ann", "ann", "a/b", "a b", "Åbob", "*", fmt.Sprintf("%0200d", 1)}
	for i, name := range names {
		signOn(t, u, epoch, signOnRequest(fmt.Sprint(i), name))
	}
	if got := len(u.List()); got != 1+len(names) || u.IsPerson("admin") || u.Has("bob") || u.Has("fleet") {
		t.Errorf("the users are %+v", u.List())
	}
}

func TestLoginKeysAreBoundedAndAResendAddsNone(t *testing.T) {
	u := newUsers()
	first := signOnRequest("u1", "ann")
	login := signOn(t, u, epoch, first)
	if again := signOn(t, u, epoch.Add(time.Second), first); !again.Expires.Equal(login.Expires) {
		t.Errorf("a resend moves the end from %s to %s", login.Expires, again.Expires)
	}
	for i := range maxLoginKeys {
		signOn(t, u, epoch.Add(time.Duration(1+i)*time.Minute), signOnRequest("u1", "ann"))
	}
	if len(u.loginKeys) != maxLoginKeys || u.Grants()[access.LoginID("ann", first.Key)] != "" {
		t.Errorf("there are %d keys, or the first is among them", len(u.loginKeys))
	}
	if _, err := u.SignOn(epoch.Add(30*time.Minute), first); err == nil {
		t.Error("a used code brings its key back")
	}
	signOn(t, u, epoch.Add(2*time.Hour), signOnRequest("u2", "bob"))
	if len(u.loginKeys) != 1 {
		t.Errorf("%d keys are kept, though all but one have expired", len(u.loginKeys))
	}
}

func TestRecoveryEndsAKeyThatACrashHasLeftBehind(t *testing.T) {
	u := newUsers()
	r := signOnRequest("u1", "ann")
	ann := signOn(t, u, epoch, r).User
	u.Step()
	var records []journal.Record
	for _, write := range u.turn.Writes {
		records = append(records, journal.Record{Subject: write.Subject, Data: write.Data})
	}
	for _, disabled := range []bool{false, true} {
		ann.Disabled = disabled
		recovered := newUsers()
		last := journal.Record{Subject: userSubject("ann"), Data: wire.Encode(ann)}
		if err := recovered.Load(append(records, last)); err != nil {
			t.Fatal(err)
		}
		recovered.FollowDirectory(epoch)
		if works := recovered.Grants()[access.LoginID("ann", r.Key)] != ""; works == disabled {
			t.Errorf("with disabled %t, that the key works is %t", disabled, works)
		}
	}
}
