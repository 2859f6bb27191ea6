package why

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/brine/brine/bus"
)

// A fleet is made up, with grains that go together as real ones do.
type fleet struct {
	*rand.Rand
	Evidence
}

// skewed picks one of n, the first most often.
func (f *fleet) skewed(n int) int { return int(float64(n) * f.Float64() * f.Float64()) }

// mostly keeps a usual value four times out of five.
func (f *fleet) mostly(usual, n int) int {
	if f.IntN(5) > 0 {
		return usual
	}
	return f.IntN(n)
}

func (f *fleet) between(least, most float64) float64 { return least + f.Float64()*(most-least) }

// newFleet has racks within sites. A rack has mostly one model and one role, a model has its CPU and mostly
// its BIOS, and a role has mostly one OS, which has its own kernels. Ids and addresses are unique.
func newFleet(r *rand.Rand, size int) *fleet {
	f := &fleet{Rand: r}
	sites := 1 + f.IntN(4)
	var rackModel, rackRole int
	for i := range size {
		if i%20 == 0 {
			rackModel, rackRole = f.skewed(6), f.skewed(8)
		}
		model, role := f.mostly(rackModel, 6), f.mostly(rackRole, 8)
		os, bios := f.mostly(role%3, 3), 10*model+f.mostly(0, 3)
		m := Minion{ID: "m" + strconv.Itoa(i), Fate: Success, Site: siteNames[i/20%sites]}
		hardware := map[string]any{"model": number(model), "cpu": number(model / 2), "bios": number(bios)}
		m.Grains = map[string]any{
			"id":     m.ID,
			"ipv4":   []any{"127.0.0.1", "10.0." + m.ID},
			"site":   m.Site,
			"rack":   number(i / 20),
			"os":     osNames[os],
			"kernel": kernelNames[os][f.skewed(4)],
			"roles":  []any{"base", roleNames[role]},
			"hw":     hardware,
			"app":    number(f.skewed(5)),
		}
		if model == 5 {
			m.Grains["gpu"] = number(f.IntN(2))
		}
		f.Minions = append(f.Minions, m)
	}
	for range f.IntN(10) {
		f.addEarlierJob()
	}
	return f
}

func number(n int) json.Number { return json.Number(strconv.Itoa(n)) }

var (
	siteNames   = []string{"ams", "fra", "lon", "par"}
	osNames     = []string{"Debian", "Ubuntu", "Rocky"}
	roleNames   = []string{"web", "db", "cache", "queue", "batch", "lb", "log", "ci"}
	kernelNames = [][]string{
		{"6.1", "5.10", "6.12", "4.19"}, {"6.8", "5.15", "5.4", "6.5"}, {"5.14", "4.18", "6.6", "3.10"},
	}
)

// addEarlierJob adds one that ran on a part of the fleet, or on a part of one role.
func (f *fleet) addEarlierJob() {
	job := Job{JID: fmt.Sprint("job", len(f.Earlier)), What: "cmd.run"}
	role, anyRole, share := roleNames[f.skewed(8)], f.IntN(2) == 0, f.between(0.05, 0.9)
	for i, m := range f.Minions {
		if (anyRole || m.Grains["roles"].([]any)[1] == role) && f.Float64() < share {
			job.On = append(job.On, i)
		}
	}
	f.Earlier = append(f.Earlier, job)
}

// A cause has the phrase by which a finding would name it.
type cause struct {
	phrase string
	has    func(i int) bool
}

// pickCause takes a trait of a random minion, so that a common value is the cause more often than a rare one.
// It takes none that more than half of the fleet has.
func (f *fleet) pickCause() cause {
	for {
		c := f.traitOf(f.IntN(len(f.Minions)))
		holders := 0
		for i := range f.Minions {
			if c.has(i) {
				holders++
			}
		}
		if holders <= len(f.Minions)/2 {
			return c
		}
	}
}

func (f *fleet) traitOf(minion int) cause {
	traits := []struct {
		words string
		of    func(Minion) any
	}{
		{"are at the site", func(m Minion) any { return m.Site }},
		{"have rack", func(m Minion) any { return m.Grains["rack"] }},
		{"have os", func(m Minion) any { return m.Grains["os"] }},
		{"have kernel", func(m Minion) any { return m.Grains["kernel"] }},
		{"have app", func(m Minion) any { return m.Grains["app"] }},
		{"have roles", func(m Minion) any { return m.Grains["roles"].([]any)[1] }},
		{"have hw:model", func(m Minion) any { return m.Grains["hw"].(map[string]any)["model"] }},
		{"have hw:bios", func(m Minion) any { return m.Grains["hw"].(map[string]any)["bios"] }},
	}
	if len(f.Earlier) > 0 && f.IntN(len(traits)+1) == 0 {
		job := f.Earlier[f.IntN(len(f.Earlier))]
		return cause{fmt.Sprintf("ran job %s (cmd.run) shortly before", job.JID), func(i int) bool {
			_, ran := slices.BinarySearch(job.On, i)
			return ran
		}}
	}
	trait := traits[f.IntN(len(traits))]
	value := trait.of(f.Minions[minion])
	return cause{fmt.Sprint(trait.words, " ", value), func(i int) bool { return trait.of(f.Minions[i]) == value }}
}

// run fails each minion by its chance, in random order, until there are more failures than the job allows.
func (f *fleet) run(chance func(i int) float64, maxFailures int) {
	failures := 0
	for _, i := range f.Perm(len(f.Minions)) {
		switch m := &f.Minions[i]; {
		case failures > maxFailures:
			m.Fate = Pending
		case f.Float64() < chance(i):
			m.Fate = Failure
			failures++
		default:
			m.Fate = Success
		}
	}
}

// A rate counts hits among trials.
type rate struct{ hits, trials int }

func (r *rate) add(hit bool) {
	r.trials++
	if hit {
		r.hits++
	}
}

func (r rate) percent() float64 { return 100 * float64(r.hits) / float64(r.trials) }

func (r rate) String() string { return fmt.Sprintf("%d of %d (%.1f%%)", r.hits, r.trials, r.percent()) }

// TestThousandFleets runs two jobs on each fleet of 50 to 2,000 minions. In the first, a cause fails 60 to 100% of its
// minions, and up to 1% of the others fail too. In the second, 1 to 20% fail at random. One job in four stops early.
func TestThousandFleets(t *testing.T) {
	var first, strictlyFirst, few, shadows, random rate
	for seed := range uint64(1000) {
		r := rand.New(rand.NewPCG(seed, 0))
		f := newFleet(r, int(50*math.Pow(40, r.Float64())))
		maxFailures := len(f.Minions)
		if f.IntN(4) == 0 {
			maxFailures = 4 + f.IntN(26)
		}
		guesses, _ := gather(f.Evidence) // They are the same for both jobs.

		planted := f.pickCause()
		strength, noise := f.between(0.6, 1), f.between(0, 0.01)
		f.run(func(i int) float64 {
			if planted.has(i) {
				return strength
			}
			return noise
		}, maxFailures)
		if why := weigh(f.Evidence, guesses); why.Failures >= 5 {
			heads, beside := comesFirst(why, planted)
			first.add(heads || beside)
			strictlyFirst.add(heads)
			shadows.add(len(why.Findings) > 1)
			if why.Failures < 10 {
				few.add(heads || beside)
			}
		}

		noise = f.between(0.01, 0.2)
		f.run(func(int) float64 { return noise }, maxFailures)
		random.add(len(weigh(f.Evidence, guesses).Findings) > 0)
	}
	t.Logf("the cause is in the first finding in %v, and heads it in %v", first, strictlyFirst)
	t.Logf("with 5 to 9 failures it is in the first finding in %v", few)
	t.Logf("one cause gets more than one finding in %v", shadows)
	t.Logf("random failures get a finding in %v", random)
	if first.trials < 800 || strictlyFirst.percent() < 95 || shadows.percent() >= 5 || random.percent() >= 5 {
		t.Error("the cause must come first in 95%, and chance must give a finding in under 5%")
	}
}

// comesFirst reports whether a cause heads the first finding, or is named beside a guess that has the same minions.
func comesFirst(why bus.Why, c cause) (heads, beside bool) {
	if len(why.Findings) == 0 {
		return false, false
	}
	f := why.Findings[0]
	opening := fmt.Sprintf("%d of %d failures %s,", f.Failures, why.Failures, c.phrase)
	return strings.HasPrefix(f.Text, opening), slices.Contains(f.Alike, c.phrase)
}

// BenchmarkExplain gives each minion about 170 keys and values.
func BenchmarkExplain(b *testing.B) {
	for _, size := range []int{1000, 10000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			f := newFleet(rand.New(rand.NewPCG(1, 0)), size)
			for _, m := range f.Minions {
				packages, interfaces := map[string]any{}, map[string]any{}
				var flags []any
				for i := range 60 {
					packages[fmt.Sprint("package", i)] = fmt.Sprint("1.", f.skewed(5))
					flags = append(flags, fmt.Sprint("flag", 2*i+f.skewed(2)))
				}
				for i := range 10 {
					interfaces[fmt.Sprint("veth", f.Uint32())] = []any{fmt.Sprint(m.ID, ".", i), "fe80::1"}
				}
				m.Grains["packages"], m.Grains["interfaces"], m.Grains["flags"] = packages, interfaces, flags
			}
			f.run(func(i int) float64 {
				if f.Minions[i].Grains["kernel"] == "5.4" {
					return 0.9
				}
				return 0.01
			}, size)
			for b.Loop() {
				if why := Explain(f.Evidence); why.Findings[0].Exclude != "G@kernel:5.4" || why.Notices != nil {
					b.Fatal(why)
				}
			}
		})
	}
}
