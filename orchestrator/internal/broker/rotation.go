package broker

import (
	"fmt"
	"slices"

	"github.com/brine/brine/orchestrator/internal/core/rotation"
)

// maxRetired bounds the earlier CAs that a secret remembers.
const maxRetired = 100

// A retiredCA can sign nothing and admit nobody. It opens the records of jobs, which are never rewritten, and backups.
type retiredCA struct {
	fingerprint string
	sealingKey  []byte
}

// NewRotation returns the order that has every master take up a new CA.
// If the secret has a next one already, that is kept, since some minions may trust no other.
func (s *Secret) NewRotation() (rotation.Order, error) {
	if order, isUnderWay := s.UnderWay(); isUnderWay {
		return order, nil
	}
	pem, err := newCA()
	if err != nil {
		return rotation.Order{}, err
	}
	next, err := parseAuthority(pem)
	if err != nil {
		return rotation.Order{}, err
	}
	return s.orderFor(next), nil
}

// UnderWay returns the order by which the secret has a next CA, if it has.
func (s *Secret) UnderWay() (rotation.Order, bool) {
	if s.next == nil {
		return rotation.Order{}, false
	}
	return s.orderFor(s.next), true
}

func (s *Secret) orderFor(next *authority) rotation.Order {
	return rotation.Order{Old: s.Fingerprint(), New: next.Fingerprint(), Sealed: s.seal(next.pem)}
}

// Following returns the secret as an order would have it. That is s itself, unless the order is news to it.
func (s *Secret) Following(order rotation.Order) (*Secret, error) {
	if s.hasNext(order.Old) { // It has missed the end of the rotation before.
		s = s.withoutOld()
	}
	switch {
	case order.Old != s.Fingerprint():
		return s, nil
	case order.IsFinished() && s.hasNext(order.New):
		return s.withoutOld(), nil
	case order.IsFinished() || s.hasNext(order.New):
		return s, nil
	}
	pem, _, err := s.open(order.Sealed)
	if err != nil {
		return nil, fmt.Errorf("the new CA %s cannot be unsealed", order.New)
	}
	both := *s
	both.next, err = parseAuthority(pem)
	return &both, err
}

func (s *Secret) hasNext(fingerprint string) bool {
	return s.next != nil && s.next.Fingerprint() == fingerprint
}

func (s *Secret) withoutOld() *Secret {
	retired := append(slices.Clone(s.retired), retiredCA{s.Fingerprint(), s.sealingKey()})
	next := *s
	next.authority = *s.next
	next.next = nil
	next.retired = retired[max(len(retired)-maxRetired, 0):]
	return &next
}

// HasRetired reports whether the secret has taken the place of the one whose CA has a fingerprint.
func (s *Secret) HasRetired(fingerprint string) bool {
	return slices.ContainsFunc(s.retired, func(r retiredCA) bool { return r.fingerprint == fingerprint })
}

// FleetID names these masters before and after a rotation: it is the fingerprint of their first CA.
func (s *Secret) FleetID() string {
	if len(s.retired) > 0 {
		return s.retired[0].fingerprint
	}
	return s.Fingerprint()
}
