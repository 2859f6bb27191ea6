package client

import (
	"context"
	"sync"

	"github.com/brine/brine/bus"
)

// learntCAs are what a client has learnt of the masters' CA since its profile was read.
type learntCAs struct {
	mu   sync.Mutex
	pem  string // What the client trusts, as a profile has it.
	next string // The fingerprint of a CA that it trusts, and that is about to replace the masters' own.
	save func(ca string) error
}

// follow has an endpoint tell what it learns.
func (l *learntCAs) follow(e *bus.Endpoint) {
	trust, learn := e.Trust, e.Learn
	e.Learn = func(offered bus.CAs) bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		isNews := learn(offered)
		if fingerprints := offered.Fingerprints(); len(offered) > 1 && trust(fingerprints[1]) == nil {
			l.next = fingerprints[1]
		}
		if isNews {
			l.pem = offered.PEM()
		}
		if isNews && l.save != nil {
			_ = l.save(l.pem) // Then the next client learns it again, and can say what fails.
		}
		return isNews
	}
}

func (l *learntCAs) current() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.pem
}

// KeepCA keeps a stored profile good while the masters' CA is replaced. Whenever the client learns of a change,
// now or later, save is to store the profile's new CA. Once that has the new one, KeepCA tells the leader.
// A client that is connected follows the change without any of this.
func (c *Client) KeepCA(ctx context.Context, save func(ca string) error) (err error) {
	c.cas.mu.Lock()
	c.cas.save = save
	next := c.cas.next
	if c.cas.pem != c.profile.CA {
		err = save(c.cas.pem)
	}
	c.cas.mu.Unlock()
	if err == nil && next != "" {
		// No command waits long for this. If it is lost, the user counts as behind until the next.
		r := attempt{verb: bus.VerbCALearnt, body: bus.LearntRequest{Fingerprint: next}, timeout: firstTimeout}
		_, _, _ = callOnce[struct{}](ctx, c, r)
	}
	return err
}

// StartRotation makes a new CA, which is trusted beside the old one until [Client.FinishRotation].
// Its reply has only the first page of those that are behind.
func (c *Client) StartRotation(ctx context.Context) (bus.Rotation, error) {
	return call[bus.Rotation](ctx, c, bus.VerbCAStart, struct{}{})
}

// FinishRotation ends the trust in the old CA. Its reply has only the first page of those that are behind.
func (c *Client) FinishRotation(ctx context.Context, request bus.FinishRequest) (bus.Rotation, error) {
	return call[bus.Rotation](ctx, c, bus.VerbCAFinish, request)
}

// Rotation says how the replacing of the CA stands.
func (c *Client) Rotation(ctx context.Context) (bus.Rotation, error) {
	behind := []bus.Laggard{}
	for request := (bus.PageRequest{}); ; {
		rotation, err := call[bus.Rotation](ctx, c, bus.VerbCAStatus, request)
		behind = append(behind, rotation.Behind...)
		request.Cursor = rotation.Next
		if err != nil || rotation.Next == "" {
			rotation.Behind = behind
			return rotation, err
		}
	}
}
