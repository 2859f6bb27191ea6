// Package hooks serves POST /hook/NAME, by which another system fires a trigger.
package hooks

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/web/httpauth"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	// patience is enough for a failover.
	patience = 20 * time.Second
	maxKey   = 255
)

// Routes adds the route.
func Routes(mux *http.ServeMux, auth *httpauth.Authenticator) {
	mux.HandleFunc("POST /hook/{name}", func(w http.ResponseWriter, r *http.Request) {
		var reply bus.RunReply
		err := auth.Admit(r, patience, proofOf(r), func(ctx context.Context, v *httpauth.Visit) (err error) {
			reply, err = fire(ctx, v, r)
			return err
		})
		if err == nil {
			httpauth.Reply(w, http.StatusAccepted, reply)
			return
		}
		refusal, status := httpauth.Refusal(err)
		if status == http.StatusUnauthorized {
			w.Header().Set("WWW-Authenticate", "Bearer")
			refusal.Message = "the token is missing or wrong, or has ended; " +
				"send one from `brine users token NAME` as Authorization: Bearer TOKEN"
		}
		httpauth.Reply(w, status, refusal)
	})
	mux.HandleFunc("/hook/{name}", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Allow", http.MethodPost)
		httpauth.Reply(w, http.StatusMethodNotAllowed, wire.Refuse(bus.CodeInvalid, "a webhook takes only POST"))
	})
}

// proofOf takes a bearer token or, for a sender that can only put them in its URL, a user and its token.
func proofOf(r *http.Request) access.LoginRequest {
	if name, token, given := r.BasicAuth(); given {
		return access.LoginRequest{Op: access.Verify, Name: name, Token: token}
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		token = ""
	}
	return access.LoginRequest{Op: access.Verify, Token: strings.TrimSpace(token), AnyName: true}
}

func fire(ctx context.Context, v *httpauth.Visit, r *http.Request) (bus.RunReply, error) {
	request := bus.RunbookRequest{Name: r.PathValue("name"), RequestID: r.Header.Get("Idempotency-Key")}
	body, err := httpauth.Body(r)
	if err != nil {
		return bus.RunReply{}, err
	}
	if err := document.Decode("body", body, &request.Inputs); err != nil {
		return bus.RunReply{}, httpauth.Invalid(fmt.Errorf("%w; send a JSON object of the runbook's inputs", err))
	}
	if len(request.RequestID) > maxKey {
		const text = "the Idempotency-Key is longer than %d bytes; shorten it"
		return bus.RunReply{}, wire.Refuse(bus.CodeInvalid, text, maxKey)
	}
	return v.Hook(ctx, request)
}
