package door

import (
	"net/http"
	"testing"
	"time"
)

func TestTenFailuresAtOnceAndThenOneASecond(t *testing.T) {
	var a attempts
	now := time.Unix(0, 0)
	guesses := func(address string) (n int) {
		for from := origin(&http.Request{RemoteAddr: address}); a.allow(now, from); n++ {
			a.charge(now, from, failureCost)
		}
		return n
	}
	for _, c := range []struct {
		after   time.Duration
		address string
		want    int
	}{
		{0, "192.0.2.1:1", 10}, {0, "[::ffff:192.0.2.1]:2", 0}, {0, "192.0.2.2:1", 10},
		{0, "[2001:db8::1]:1", 10}, {0, "[2001:db8::2]:1", 0}, {3 * time.Second, "192.0.2.1:3", 3},
	} {
		now = now.Add(c.after)
		if got := guesses(c.address); got != c.want {
			t.Errorf("%s may guess %d times, want %d", c.address, got, c.want)
		}
	}
}
