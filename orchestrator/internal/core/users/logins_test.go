package users

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/journal"
)

func TestCredentialsExpireAndAreBounded(t *testing.T) {
	u := New(new(effects.Turn), access.Directory{}, nil)
	start := time.Unix(1e9, 0)
	admin := access.Admin.User
	expect := func(want bool, after time.Duration, r access.LoginRequest) {
		t.Helper()
		r.Name = admin.Name
		if (u.Login(start.Add(after), r).User.Name == admin.Name) != want {
			t.Errorf("after %v, that %+v holds is not %v", after, r, want)
		}
	}
	for secret, expires := range map[string]time.Time{"lasting": {}, "brief": start.Add(time.Hour)} {
		if _, err := u.AddAPIToken(start, admin, secret, expires); err != nil {
			t.Fatal(err)
		}
	}
	u.AddLink(start, admin, "link")
	expect(false, linkLife, access.LoginRequest{Op: access.Open, Link: "link", Session: "late"})
	expect(true, 0, access.LoginRequest{Op: access.Open, Link: "link", Session: "page"})
	expect(true, 0, access.LoginRequest{Op: access.Open, Link: "link", Session: "page"}) // Its reply was lost.
	expect(false, 0, access.LoginRequest{Op: access.Open, Link: "link", Session: "thief"})
	expect(true, 0, access.LoginRequest{Op: access.Open, Token: "brief", Session: "short"})
	expect(false, time.Hour, access.LoginRequest{Op: access.Resume, Session: "short"})
	expect(false, time.Hour, access.LoginRequest{Op: access.Verify, Token: "brief"})
	expect(false, 0, access.LoginRequest{Op: access.Resume, Token: "lasting"})

	for i := range maxAlike + 1 {
		expect(true, 0, access.LoginRequest{Op: access.Open, Token: "lasting", Session: fmt.Sprint(i)})
		expect(true, 0, access.LoginRequest{Op: access.Resume, Session: "0"})
	}
	for session, holds := range map[string]bool{"0": true, "1": false, "2": true, "page": true, "short": true} {
		expect(holds, time.Minute, access.LoginRequest{Op: access.Resume, Session: session})
	}
	expect(false, sessionLife, access.LoginRequest{Op: access.Resume, Session: "page"})
	expect(true, sessionLife, access.LoginRequest{Op: access.Open, Token: "lasting", Session: "next day"})
	if len(u.holders) != 2 {
		t.Errorf("%d credentials are kept for a token and a session", len(u.holders))
	}
}

func TestARequestOutlastsOnlyItsSessionsExpiry(t *testing.T) {
	start, admin := time.Unix(1e9, 0), access.Admin.User
	for name, c := range map[string]struct {
		logOut, revoke bool
		after          time.Duration
		holds          bool
	}{
		"an expired session": {after: time.Minute, holds: true},
		"a logout":           {logOut: true, after: time.Second},
		"a revocation":       {revoke: true, after: time.Minute},
		"an expired token":   {after: time.Hour},
	} {
		u := New(new(effects.Turn), access.Directory{}, nil)
		token, err := u.AddAPIToken(start, admin, "token", start.Add(time.Hour))
		_, otherErr := u.AddAPIToken(start, admin, "other", time.Time{})
		open := access.LoginRequest{Op: access.Open, Name: admin.Name, Token: "token", Session: "s", Life: time.Minute}
		u.Login(start, open)
		r := access.LoginRequest{Op: access.Resume, Session: "s"}
		r.Admitted = u.Login(start, r)
		if c.logOut {
			u.Login(start, access.LoginRequest{Op: access.Close, Session: "s"})
		} else if c.revoke {
			err = errors.Join(err, u.RevokeAPITokens(start, admin, token.ID))
		}
		if err := errors.Join(err, otherErr); err != nil {
			t.Fatal(err)
		}
		if holds := u.Login(start.Add(c.after), r).User.Name != ""; holds != c.holds {
			t.Errorf("after %s, that the request goes on is %v", name, holds)
		}
	}
}

// The record is as a release has stored it, and so never changes.
func TestStoredKeyringOpens(t *testing.T) {
	const record = `{"key":"","passes":[
		{"kind":"token","hash":"3c469e9d6c5875d37a43f353d4f88e61fcf812c66eee3457465a40b0da4153e0"},
		{"kind":"session","hash":"3f3af1ecebbd1410ab417ec0d27bbfcb5d340e177ae159b59fc8626c2dfd9175",
		"token":"3c469e9d6c58","dashboard":true,"expires":"2027-01-01T00:00:00Z"}]}`
	u, now := New(new(effects.Turn), access.Directory{}, nil), time.Date(2026, 12, 31, 23, 0, 0, 0, time.UTC)
	if err := u.Load([]journal.Record{{Subject: "fleet.keyring.admin", Data: []byte(record)}}); err != nil {
		t.Fatal(err)
	}
	for _, r := range []access.LoginRequest{
		{Op: access.Verify, Name: "admin", Token: "token"},
		{Op: access.Resume, Session: "session", Dashboard: true},
	} {
		if u.Login(now, r).User.Name != "admin" {
			t.Errorf("%+v is refused", r)
		}
	}
}
