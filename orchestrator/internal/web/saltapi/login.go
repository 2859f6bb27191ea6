package saltapi

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/web/httpauth"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	sessionHeader = "X-Auth-Token"
	cookieName    = "session_id"
)

// credentials are a user's name and API token or, in Token, a session.
type credentials struct {
	Username string `json:"username"`
	Password string `json:"password"`
	Eauth    string `json:"eauth"` // Ignored.
	Token    string `json:"token"`
}

type loginRequest struct {
	credentials
	Life batch.Duration `json:"token_expire"`
}

// A session is what the replies of /login and /token have in common.
type session struct {
	Token  string  `json:"token"`
	Start  float64 `json:"start"`
	Expire float64 `json:"expire"`
	Eauth  string  `json:"eauth"`
}

type loginReply struct {
	session
	User  string   `json:"user"`
	Perms []string `json:"perms"`
}

type tokenReply struct {
	session
	Name string `json:"name"`
}

// open opens a session for the credentials in a request's body.
func (s server) open(r *http.Request) (session, access.Login, error) {
	parts, err := readParts(r)
	if err != nil {
		return session{}, access.Login{}, err
	}
	var request loginRequest
	if err := parts[0].decode(&request); err != nil {
		return session{}, access.Login{}, err
	}
	secret := httpauth.NewSession()
	login, err := s.auth.Ask(r, patience, access.LoginRequest{
		Op:      access.Open,
		Name:    request.Username,
		Token:   request.Password,
		Session: secret,
		Life:    time.Duration(request.Life),
	})
	opened := session{Token: secret, Start: seconds(time.Now()), Expire: seconds(login.Expires), Eauth: request.Eauth}
	return opened, login, err
}

func seconds(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }

func (s server) login(w http.ResponseWriter, r *http.Request) error {
	opened, login, err := s.open(r)
	if err != nil {
		return err
	}
	w.Header().Set(sessionHeader, opened.Token)
	s.auth.SetCookie(w, r, cookieName, opened.Token, login.Expires)
	httpauth.Reply(w, http.StatusOK, reply{Return: []any{loginReply{opened, login.User.Name, permsOf(login.User)}}})
	return nil
}

// permsOf describes a user's rights in Salt's words. SaltGUI turns a user away who has none.
func permsOf(user bus.User) []string {
	switch user.Role {
	case bus.RoleAdmin:
		return []string{".*", "@runner", "@jobs", "@wheel"}
	case bus.RoleReadOnly:
		return []string{"@runner", "@jobs"}
	default:
		return wire.List(user.Allow)
	}
}

// token is a login for /run, with no cookie. Its reply is a bare list.
func (s server) token(w http.ResponseWriter, r *http.Request) error {
	opened, login, err := s.open(r)
	if err != nil {
		return err
	}
	httpauth.Reply(w, http.StatusOK, []tokenReply{{opened, login.User.Name}})
	return nil
}

func sessionOf(r *http.Request) string {
	return cmp.Or(r.Header.Get(sessionHeader), httpauth.Cookie(r, cookieName))
}

func (s server) logout(w http.ResponseWriter, r *http.Request) error {
	if _, err := s.auth.Ask(r, patience, access.LoginRequest{Op: access.Close, Session: sessionOf(r)}); err != nil {
		return err
	}
	s.auth.SetCookie(w, r, cookieName, "", time.Time{})
	httpauth.Reply(w, http.StatusOK, notice{Return: "Your token has been cleared"})
	return nil
}

// logoutByGet is for Rundeck. It takes no cookie, or any link could end a browser's session.
func (s server) logoutByGet(w http.ResponseWriter, r *http.Request) error {
	if r.Header.Get(sessionHeader) == "" {
		return httpauth.Invalid(errors.New("GET /logout needs the session in " + sessionHeader + "; or use POST"))
	}
	return s.logout(w, r)
}
