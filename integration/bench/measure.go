package main

import (
	"fmt"
	"slices"
	"syscall"
	"time"
)

const trials = 5

type sample struct{ wall, cpu time.Duration }

func (s sample) String() string { return fmt.Sprintf("%s (CPU %s)", round(s.wall), round(s.cpu)) }

// round keeps three digits.
func round(d time.Duration) time.Duration {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit)
}

func (s sample) per(n int) sample { return sample{s.wall / time.Duration(n), s.cpu / time.Duration(n)} }

// measure times work. Its CPU time is that of the daemons, this process, and the commands that it waits for.
func measure(daemons []*process, work func()) sample {
	used := func() (total time.Duration) {
		for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
			var usage syscall.Rusage
			check(syscall.Getrusage(who, &usage))
			total += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
		}
		return total
	}
	before := cpuOf(daemons)
	before += used()
	began := time.Now()
	work()
	wall := time.Since(began)
	own := used()
	return sample{wall, own + cpuOf(daemons) - before}
}

// alternate takes the sides in turn, after one untimed turn each, and returns the median of each.
func alternate(sides ...func() sample) []sample {
	walls := make([][]time.Duration, len(sides))
	cpus := make([][]time.Duration, len(sides))
	for trial := range 1 + trials {
		for i, side := range sides {
			s := side()
			if trial > 0 {
				walls[i] = append(walls[i], s.wall)
				cpus[i] = append(cpus[i], s.cpu)
			}
		}
	}
	medians := make([]sample, len(sides))
	for i := range sides {
		medians[i] = sample{percentile(walls[i], 50), percentile(cpus[i], 50)}
	}
	return medians
}

func percentile(all []time.Duration, p int) time.Duration {
	return slices.Sorted(slices.Values(all))[len(all)*p/100]
}

func compare(work string, brine, yardstick sample, what string, target float64) {
	report(work, brine.String(), what+": "+yardstick.String(), float64(brine.wall)/float64(yardstick.wall), target)
}

func await(what string, holds func() bool) {
	for deadline := time.Now().Add(10 * time.Minute); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			panic("gave up waiting until " + what)
		}
	}
}
