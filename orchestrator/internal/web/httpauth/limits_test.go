package httpauth

import (
	"cmp"
	"net/http"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestTenFailuresAtOnceAndThenOneASecond(t *testing.T) {
	var a attempts
	now := time.Unix(0, 0)
	for _, c := range []struct {
		after         time.Duration
		address, user string
		want          int32
	}{
		{0, "192.0.2.1:1", "ann", 10},
		{0, "[::ffff:192.0.2.1]:2", "ann", 0},
		{0, "192.0.2.1:1", "ci", 10},
		{0, "192.0.2.2:1", "ann", 10},
		{0, "[2001:db8::1]:1", "ann", 10},
		{0, "[2001:db8::2]:1", "ann", 0},
		{3 * time.Second, "192.0.2.1:3", "ann", 3},
		{0, "192.0.2.3:1", "", 91}, // Each under another name.
	} {
		now = now.Add(c.after)
		var judged atomic.Int32
		var burst sync.WaitGroup
		for i := range 200 {
			burst.Go(func() {
				from := originOf(&http.Request{RemoteAddr: c.address}, cmp.Or(c.user, strconv.Itoa(i)))
				a.try(func() time.Time { return now }, from, func() int {
					judged.Add(1)
					runtime.Gosched() // As while the leader is asked.
					return failureCost
				})
			})
		}
		burst.Wait()
		if judged.Load() != c.want {
			t.Errorf("%s may guess %d times for %s, want %d", c.address, judged.Load(), c.user, c.want)
		}
	}
}
