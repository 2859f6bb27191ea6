package client

import (
	"errors"
	"testing"

	"github.com/brine/brine/bus"
)

func TestUserThatExpiresDuringTheHandshakeIsForbidden(t *testing.T) {
	down := errors.New("dial tcp 127.0.0.1:1: connect: connection refused")
	expired := errors.New("127.0.0.1:2: nats: User Authentication Expired")
	if got := code(new(Client).unreachable(errors.Join(down, expired))); got != bus.CodeForbidden {
		t.Errorf("an expired user gets %s", got)
	}
	if got := code(new(Client).unreachable(down)); got != bus.CodeUnavailable {
		t.Errorf("a master that is down gives %s", got)
	}
}
