package saltapi

import (
	"context"
	"errors"
	"testing"
)

func TestLargeRepliesTakeTurns(t *testing.T) {
	large := make(chan struct{}, 1)
	first := &exchange{ctx: t.Context(), large: large}
	if err := errors.Join(first.enlarge(), first.enlarge()); err != nil {
		t.Fatal(err)
	}
	gone, leave := context.WithCancel(t.Context())
	leave()
	second := &exchange{ctx: gone, large: large}
	if second.enlarge() == nil {
		t.Error("two have one place")
	}
	if second.release(); len(large) != 1 {
		t.Error("one that had no place has given one back")
	}
	if first.release(); len(large) != 0 {
		t.Error("the place is not given back")
	}
}
