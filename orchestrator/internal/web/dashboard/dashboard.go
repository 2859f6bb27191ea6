// Package dashboard is the pages in static, and what they ask of the master.
//
// A page reads one stream of JSON lines, which starts with all that it shows.
// So after any break, a failover too, it only has to ask again.
// These routes change with the pages, and are no interface for other programs.
package dashboard

import (
	"context"
	"embed"
	"io/fs"
	"net/http"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/web/httpauth"
	"github.com/brine/brine/orchestrator/internal/web/signon"
)

//go:embed static
var static embed.FS

const (
	// A session's secret is in two halves: a cookie that no script can read, and a proof that only this
	// origin's can. So it is of no use to another site, nor to another port of this host, which gets the cookie.
	proofHeader = "Brine-Proof"
	// patience is short, since a page shows why it waits and tries again.
	patience = 2 * time.Second
)

type server struct {
	auth   *httpauth.Authenticator
	signOn *signon.Service
	cookie string
}

// Routes adds all under /ui/. The masters' fingerprint keeps apart the cookies of fleets on one host.
func Routes(mux *http.ServeMux, auth *httpauth.Authenticator, signOn *signon.Service, fingerprint string) {
	s := server{auth: auth, signOn: signOn, cookie: "brine-" + fingerprint[len(fingerprint)-8:]}
	files, _ := fs.Sub(static, "static") // It is there.
	mux.Handle("GET /ui/", http.StripPrefix("/ui/", http.FileServerFS(files)))
	mux.Handle("GET /ui/marks/{$}", http.NotFoundHandler()) // Or it would be listed.
	mux.Handle("GET /ui", http.RedirectHandler("/ui/", http.StatusFound))
	handle := func(pattern string, handler httpauth.Handler) { mux.Handle(pattern, handler) }
	handle("GET /ui/login", s.describeLogin)
	handle("POST /ui/login", s.login)
	handle("POST /ui/logout", s.logout)
	for name, act := range actions {
		handle("POST /ui/do/"+name, s.do(act))
	}
	for name, feed := range feeds {
		handle("GET /ui/live/"+name, s.live(feed))
	}
}

type loginOptions struct {
	// SignOn is the origin that has single sign-on, if any has.
	SignOn string `json:"signon"`
}

func (s server) describeLogin(w http.ResponseWriter, _ *http.Request) error {
	httpauth.Reply(w, http.StatusOK, loginOptions{s.signOn.URL()})
	return nil
}

type loginRequest struct {
	Name  string `json:"name"`
	Token string `json:"token"`
	Link  string `json:"link"`
	// Verifier and Query finish a single sign-on.
	Verifier string `json:"verifier"`
	Query    string `json:"query"`
}

type loginReply struct {
	User  string   `json:"user"`
	Role  bus.Role `json:"role"`
	Proof string   `json:"proof"`
}

func (s server) login(w http.ResponseWriter, r *http.Request) error {
	given, err := httpauth.Read[loginRequest](r)
	if err != nil {
		return err
	}
	cookie := httpauth.NewSession()
	proof := httpauth.NewSession()
	request := access.LoginRequest{Session: cookie + proof, Dashboard: true}
	var login access.Login
	if given.Query != "" {
		login, err = s.signOn.Finish(r, bus.SignOnProof{Verifier: given.Verifier, Query: given.Query}, request)
	} else {
		request.Op = access.Open
		request.Name = given.Name
		request.Token = given.Token
		request.Link = given.Link
		login, err = s.auth.Ask(r, 5*patience, request)
	}
	if err != nil {
		return err
	}
	// The browser is about to forget its earlier session, and could then never end it.
	_, err = s.auth.Ask(r, 5*patience, s.session(r, access.Close))
	if err != nil && !httpauth.Is(err, httpauth.CodeUnauthenticated) {
		return err
	}
	s.auth.SetCookie(w, r, s.cookie, cookie, login.Expires)
	httpauth.Reply(w, http.StatusOK, loginReply{login.User.Name, login.User.Role, proof})
	return nil
}

func (s server) session(r *http.Request, op access.LoginOp) access.LoginRequest {
	secret := httpauth.Cookie(r, s.cookie) + r.Header.Get(proofHeader)
	return access.LoginRequest{Op: op, Session: secret, Dashboard: true}
}

func (s server) logout(w http.ResponseWriter, r *http.Request) error {
	if _, err := s.auth.Ask(r, patience, s.session(r, access.Close)); err != nil {
		return err
	}
	s.auth.SetCookie(w, r, s.cookie, "", time.Time{})
	httpauth.Reply(w, http.StatusOK, struct{}{})
	return nil
}

func (s server) admit(r *http.Request, use func(context.Context, *httpauth.Visit) error) error {
	return s.auth.Admit(r, patience, s.session(r, access.Resume), use)
}
