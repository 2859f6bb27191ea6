package integration

import (
	"slices"
	"strings"
	"testing"
	"time"
)

// BenchmarkRoundTrips counts what a link of 100 ms adds to whole commands, in round trips. Only the minions are
// behind the link. Jobs of one call and of three tell the cost of a call from what a job pays once, which is the
// presence ping. A link without delay is the yardstick, so the time of the calls themselves does not count.
func BenchmarkRoundTrips(b *testing.B) {
	const (
		roundTrip = 100 * time.Millisecond
		minions   = 4
		trials    = 9
		goal      = 1.2
	)
	f := newFleet(b)
	link := f.behind(names(minions)...)
	timeOf := func(calls int, delay time.Duration) time.Duration {
		spec := "tgt: '*'\nbatch: 100%\ncalls:\n" + strings.Repeat("  - {fun: cmd.run, arg: ['true']}\n", calls)
		file := f.write("job.yaml", spec)
		link.slow(0, delay)
		began := time.Now()
		expectCounts(b, f.run("-f", file).record(0), "4 ok")
		return time.Since(began)
	}
	added := func(calls int) float64 {
		var near, far []time.Duration
		for range trials {
			near = append(near, timeOf(calls, 0))
			far = append(far, timeOf(calls, roundTrip))
		}
		slices.Sort(near)
		slices.Sort(far)
		b.Logf("%d calls take %s without delay, and %s with it", calls, near[trials/2], far[trials/2])
		return float64(far[trials/2]-near[trials/2]) / float64(roundTrip)
	}
	one := added(1)
	three := added(3)
	perCall := (three - one) / 2
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(perCall, "trips/call")
	b.ReportMetric(one-perCall, "trips/ping")
	b.ReportMetric(three/3, "trips/call-with-ping")
	if perCall > goal {
		b.Errorf("a call takes %.2f round trips, and the goal is %g", perCall, goal)
	}
}
