// Package saltapi speaks the protocol of Salt's salt-api, so that tools written for that drive Brine.
package saltapi

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/web/httpauth"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// patience is enough for a failover.
const patience = 20 * time.Second

// A reply has a value for each command or, with local_batch, for each minion.
type reply struct {
	Return []any `json:"return"`
	Info   []job `json:"info,omitempty"`
	Links  links `json:"_links,omitzero"`
}

// links lead to the jobs that a request has started.
type links struct {
	Jobs []link `json:"jobs"`
}

type link struct {
	Href string `json:"href"`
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
	// lists and streams have a slot for each large reply of their kind that is being made or sent.
	lists, streams chan struct{}
}

// Routes adds salt-api's routes, which take every path that no other does.
func Routes(mux *http.ServeMux, auth *httpauth.Authenticator) {
	s := server{auth: auth, lists: make(chan struct{}, maxLists), streams: make(chan struct{}, maxStreams)}
	for pattern, handler := range map[string]func(http.ResponseWriter, *http.Request) error{
		"GET /{$}":          welcome,
		"POST /login":       s.login,
		"POST /token":       s.token,
		"POST /logout":      s.logout,
		"GET /logout":       s.logoutByGet,
		"POST /{$}":         s.run,
		"POST /run":         s.run,
		"POST /minions":     s.submit,
		"POST /minions/{$}": s.submit,
		"GET /ws":           s.socket,
		"GET /ws/{token}":   s.socket,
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
		"it has POST /login, /token, /logout, /, /run and /minions, GET /jobs, /minions, /events and /ws, "+
			"and the dashboard at /ui/"))
}

func welcome(w http.ResponseWriter, r *http.Request) error {
	if strings.Contains(r.Header.Get("Accept"), "text/html") {
		http.Redirect(w, r, "/ui/", http.StatusFound)
	} else {
		httpauth.Reply(w, http.StatusOK, notice{Return: "Welcome", Clients: clients})
	}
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
	w http.ResponseWriter, r *http.Request, given credentials, status int, do func(*exchange) (reply, error),
) error {
	return s.admit(r, given, func(ctx context.Context, v *httpauth.Visit) error {
		v.Outlast()
		x := &exchange{ctx: ctx, visit: v, list: turn{slots: s.lists}, stream: turn{slots: s.streams}}
		defer x.list.release()
		defer x.stream.release()
		made, err := do(x)
		if err == nil {
			err = x.send(w, status, made)
		}
		if err != nil {
			return x.explain(err)
		}
		return nil
	})
}

func (s server) get(do func(x *exchange, id string) (reply, error)) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		return s.answer(w, r, credentials{}, http.StatusOK, func(x *exchange) (reply, error) {
			return do(x, r.PathValue("id"))
		})
	}
}

// run carries out commands in turn, once all of them are known to be well formed.
func (s server) run(w http.ResponseWriter, r *http.Request) error {
	commands, err := readCommands(r, readCommand)
	if err != nil {
		return err
	}
	return s.answer(w, r, commands[0].credentials, http.StatusOK, func(x *exchange) (reply, error) {
		return x.run(commands)
	})
}

// submit starts jobs, and does not wait for them.
func (s server) submit(w http.ResponseWriter, r *http.Request) error {
	commands, err := readCommands(r, readSubmission)
	if err != nil {
		return err
	}
	return s.answer(w, r, commands[0].credentials, http.StatusAccepted, func(x *exchange) (reply, error) {
		made, err := x.run(commands)
		made.Links.Jobs = []link{}
		for _, jid := range x.started {
			made.Links.Jobs = append(made.Links.Jobs, link{"/jobs/" + jid})
		}
		return made, err
	})
}
