// Package saltapi speaks the protocol of Salt's salt-api, so that tools written for that drive Brine.
package saltapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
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
	// patience is enough for a failover.
	patience = 20 * time.Second
)

// A reply has a value for each command or, with local_batch, for each minion.
type reply struct {
	Return []any `json:"return"`
	Info   []job `json:"info,omitempty"`
}

// A notice is a reply in words.
type notice struct {
	Return  string   `json:"return"`
	Status  int      `json:"status,omitempty"`
	Code    bus.Code `json:"code,omitempty"`
	Clients []string `json:"clients,omitempty"`
}

type server struct {
	auth *httpauth.Authenticator
	// large has a slot for each large reply that is being made or sent.
	large chan struct{}
}

// Routes adds salt-api's routes, which take every path that no other does.
func Routes(mux *http.ServeMux, auth *httpauth.Authenticator) {
	s := server{auth: auth, large: make(chan struct{}, maxLarge)}
	for pattern, handler := range map[string]func(http.ResponseWriter, *http.Request) error{
		"GET /{$}":          welcome,
		"POST /login":       s.login,
		"POST /logout":      s.logout,
		"POST /{$}":         s.run,
		"POST /run":         s.run,
		"GET /events":       s.events,
		"GET /jobs":         s.get(getJobs),
		"GET /jobs/{$}":     s.get(getJobs),
		"GET /jobs/{id}":    s.get(getJobs),
		"GET /minions":      s.get(getMinions),
		"GET /minions/{$}":  s.get(getMinions),
		"GET /minions/{id}": s.get(getMinions),
		"/":                 unknownRoute,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if err := handler(w, r); err != nil {
				refusal, status := httpauth.Refusal(err)
				httpauth.Reply(w, status, notice{Return: refusal.Message, Status: status, Code: refusal.Code})
			}
		})
	}
}

func unsupported(what, instead string) error {
	return wire.Refuse(httpauth.CodeUnsupported, "%s is not supported by Brine; %s", what, instead)
}

func unknownRoute(_ http.ResponseWriter, r *http.Request) error {
	return wire.Refuse(bus.CodeNotFound, "%v", unsupported(fmt.Sprintf("%.20s %.80q", r.Method, r.URL.Path),
		"it has POST /login, /logout, / and /run, GET /jobs, /minions and /events, and the dashboard at /ui/"))
}

func welcome(w http.ResponseWriter, r *http.Request) error {
	if strings.Contains(r.Header.Get("Accept"), "text/html") {
		http.Redirect(w, r, "/ui/", http.StatusFound)
	} else {
		clients := []string{local, localAsync, localBatch, runner}
		httpauth.Reply(w, http.StatusOK, notice{Return: "Welcome", Clients: clients})
	}
	return nil
}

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

type loginReply struct {
	Token  string   `json:"token"`
	Start  float64  `json:"start"`
	Expire float64  `json:"expire"`
	User   string   `json:"user"`
	Eauth  string   `json:"eauth"`
	Perms  []string `json:"perms"`
}

func (s server) login(w http.ResponseWriter, r *http.Request) error {
	parts, err := readParts(r)
	if err != nil {
		return err
	}
	var request loginRequest
	if err := parts[0].decode(&request); err != nil {
		return err
	}
	session := httpauth.NewSession()
	login, err := s.auth.Ask(r, patience, access.LoginRequest{
		Op:      access.Open,
		Name:    request.Username,
		Token:   request.Password,
		Session: session,
		Life:    time.Duration(request.Life),
	})
	if err != nil {
		return err
	}
	perms := append([]string{}, login.User.Allow...)
	if login.User.Role == bus.RoleAdmin {
		perms = []string{".*", "@runner", "@jobs"}
	}
	seconds := func(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }
	w.Header().Set(sessionHeader, session)
	s.auth.SetCookie(w, r, cookieName, session, login.Expires)
	httpauth.Reply(w, http.StatusOK, reply{Return: []any{loginReply{
		Token:  session,
		Start:  seconds(time.Now()),
		Expire: seconds(login.Expires),
		User:   login.User.Name,
		Eauth:  request.Eauth,
		Perms:  perms,
	}}})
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

// admit calls use as the user that some credentials prove or, with none, that the request's session does.
func (s server) admit(r *http.Request, given credentials, use func(context.Context, *httpauth.Visit) error) error {
	proof := access.LoginRequest{Op: access.Resume, Session: cmp.Or(given.Token, sessionOf(r))}
	if given.Password != "" {
		proof = access.LoginRequest{Op: access.Verify, Name: given.Username, Token: given.Password}
	}
	return s.auth.Admit(r, patience, proof, use)
}

// answer replies with what do makes.
func (s server) answer(
	w http.ResponseWriter, r *http.Request, given credentials, do func(*exchange) (reply, error),
) error {
	return s.admit(r, given, func(ctx context.Context, v *httpauth.Visit) error {
		v.Outlast()
		x := &exchange{ctx: ctx, visit: v, large: s.large}
		defer x.release()
		made, err := do(x)
		if err != nil {
			return x.explain(err)
		}
		httpauth.Reply(w, http.StatusOK, made)
		return nil
	})
}

func (s server) get(do func(x *exchange, id string) (reply, error)) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		return s.answer(w, r, credentials{}, func(x *exchange) (reply, error) { return do(x, r.PathValue("id")) })
	}
}

// run carries out commands in turn, once all of them are known to be well formed.
func (s server) run(w http.ResponseWriter, r *http.Request) error {
	parts, err := readParts(r)
	if err != nil {
		return err
	}
	commands := make([]command, len(parts))
	for i, part := range parts {
		commands[i], err = readCommand(part)
		if err != nil {
			return err
		}
		if commands[i].credentials != commands[0].credentials {
			return httpauth.Invalid(errors.New("the commands have different credentials; " +
				"send those of each user in a request of their own"))
		}
	}
	return s.answer(w, r, commands[0].credentials, func(x *exchange) (reply, error) { return x.run(commands) })
}
