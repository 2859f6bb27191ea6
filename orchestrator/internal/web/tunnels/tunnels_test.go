package tunnels

import (
	"net/netip"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyTunnelsThatFailSpendAnAddressesBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := New(nil)
		office, other := netip.MustParsePrefix("192.0.2.1/32"), netip.MustParsePrefix("192.0.2.2/32")
		count := func(from netip.Prefix, admitted bool) (n int) {
			for ; n < 10_000 && h.arrive(from) == nil; n++ {
				h.leave(from, admitted)
			}
			return n
		}
		if n := count(office, true); n != 10_000 {
			t.Errorf("only %d minions of one address are let in", n)
		}
		if n, m := count(office, false), count(other, false); n != failureBurst || m != failureBurst {
			t.Errorf("two addresses may fail %d and %d times", n, m)
		}
		time.Sleep(time.Second)
		if n := count(office, false); n != failureRate {
			t.Errorf("after a second it may fail %d times", n)
		}
	})
}
