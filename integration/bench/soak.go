package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
)

var soakTime = flag.Duration("soak-time", time.Hour, "how long the suite soak lasts")

const (
	soakAgents    = 200
	soakVisitors  = 20 // The ephemeral agents of one round.
	soakRound     = 20 * time.Second
	soakPoll      = 4 * time.Second
	soakFailovers = 20
	// leastCalm is the time between failovers in a short soak.
	leastCalm = 30 * time.Second
	// soakPatience is how long a failover, a firing or a job may take.
	soakPatience = 4 * time.Minute
	soakConfig   = "{keep_jobs_seconds: 180, keep_audit_bytes: 300000}"
)

// A soak is a cluster under a light load, and what has become of it.
type soak struct {
	*cluster
	firings *firingLog
	faults  []string
	// survivor is the first leader. It is never killed, so that a leak has the whole time in which to show.
	survivor      int
	startedAt     []time.Time
	kills, stalls int

	token              string
	visitors           *process
	rounds, fullRounds int
	roundIsFull        bool
}

// benchSoak reports every figure, and only then fails for what has gone wrong.
func benchSoak(b *bench) {
	s := b.newSoak()
	began := time.Now()
	calm := max(*soakTime/soakFailovers, leastCalm)
	nextFailover := began.Add(calm)
	nextRound := began
	var start []usage
	for time.Since(began) < *soakTime {
		s.observe()
		if time.Now().After(nextRound) {
			s.replaceVisitors()
			nextRound = time.Now().Add(soakRound)
		}
		if time.Now().After(nextFailover) && time.Since(began) < *soakTime-leastCalm {
			now := s.usage()
			fmt.Fprintf(os.Stderr, "After %s: %q\n", time.Since(began).Round(time.Second), now)
			if start == nil && time.Since(began) >= *soakTime/6 {
				start = now
			}
			s.failOver()
			nextFailover = time.Now().Add(calm)
		}
		time.Sleep(soakPoll)
	}
	end := s.usage()
	s.settle(time.Now())

	work := fmt.Sprintf("A soak of %s on three masters with %d agents", *soakTime, soakAgents)
	const result = "%d leaders killed and %d stalled; %d of %d rounds of %d ephemeral agents were seen all up"
	report(work, fmt.Sprintf(result, s.kills, s.stalls, s.fullRounds, s.rounds, soakVisitors), "", 0, 0)
	s.expect(s.kills > 0 && s.stalls > 0, "it was too short for both kinds of failover")
	s.expect(s.fullRounds*2 >= s.rounds, "most rounds of ephemeral agents have not joined")
	s.faults = append(s.faults, s.firings.judge()...)
	s.judgeGrowth(start, end)
	if len(s.faults) > 0 {
		panic(fmt.Sprintf("the soak has %d faults:\n%.10000s", len(s.faults), strings.Join(s.faults, "\n")))
	}
}

func (b *bench) newSoak() *soak {
	lastPort += 10_000 // Or another benchmark might take the port of a master that is down.
	config := filepath.Join(b.dir, "master.yaml")
	check(os.WriteFile(config, []byte(soakConfig), 0o600))
	now := time.Now()
	s := &soak{cluster: b.newCluster("--config", config), startedAt: []time.Time{now, now, now}}
	s.addSwarms(soakAgents, strings.Join(s.addresses, ","))
	s.survivor = must(strconv.Atoi(s.awaitUp(soakAgents).Leader))
	terms := &bus.TokenTerms{ID: "e*", Ephemeral: batch.Duration(10 * time.Second)}
	request := bus.TokenRequest{
		TTL:   batch.Duration(*soakTime + time.Hour),
		Uses:  batch.Count(soakVisitors * (*soakTime/soakRound + 1)),
		Terms: terms,
	}
	s.token = must(s.client.NewToken(context.Background(), request)).Token
	s.client.Close()
	marks := filepath.Join(b.dir, "marks")
	s.apply(soakCatalog(marks))
	s.firings = newFiringLog(marks)
	return s
}

func (s *soak) expect(holds bool, format string, args ...any) {
	if !holds {
		s.faults = append(s.faults, fmt.Sprintf(format, args...))
	}
}

// ask dials anew, as the CLI does. It ignores errors, since a failover brings some and its callers ask again.
func (s *soak) ask(use func(context.Context, *client.Client) error) {
	ctx, cancel := context.WithTimeout(context.Background(), 15*time.Second)
	defer cancel()
	profile := must(client.LoadProfile(filepath.Join(s.dir, "master", "admin.yaml")))
	profile.Masters = s.addresses
	c, err := client.Dial(ctx, profile)
	if err != nil {
		return
	}
	defer c.Close()
	_ = use(ctx, c)
}

// status is the zero value if no leader answers.
func (s *soak) status() (status bus.Status) {
	s.ask(func(ctx context.Context, c *client.Client) (err error) {
		status, err = c.Status(ctx)
		return err
	})
	return status
}

func (s *soak) observe() {
	s.ask(s.firings.read)
	if !s.roundIsFull && s.status().MinionsUp == soakAgents+soakVisitors {
		s.roundIsFull = true
		s.fullRounds++
	}
}

// eventually keeps observing while it waits, or retention would drop jobs unseen.
func (s *soak) eventually(what string, holds func() bool) {
	for deadline := time.Now().Add(soakPatience); !holds(); time.Sleep(time.Second) {
		if time.Now().After(deadline) {
			s.expect(false, "gave up waiting until %s", what)
			return
		}
		s.observe()
	}
}

func (s *soak) replaceVisitors() {
	folder := filepath.Join(s.dir, "visitors")
	if s.visitors != nil {
		s.visitors.kill()
		check(os.RemoveAll(folder))
	}
	s.rounds++
	s.roundIsFull = false
	cmd := s.command("swarm", "--master", strings.Join(s.addresses, ","), "--minions", fmt.Sprint(soakVisitors),
		"--data-dir", folder, "--prefix", fmt.Sprintf("e%d-", s.rounds))
	cmd.Env = append(cmd.Env, "BRINE_TOKEN="+s.token)
	log := must(os.Create(filepath.Join(s.dir, "visitors.log")))
	cmd.Stderr = log
	s.visitors = s.start(cmd)
	check(log.Close())
}

// failOver stalls the survivor, or kills any other leader, until another master leads.
func (s *soak) failOver() {
	var name string
	s.eventually("a master leads", func() bool {
		name = s.status().Leader
		return name != ""
	})
	number := must(strconv.Atoi(name))
	leader := s.masters[number]
	if number == s.survivor {
		s.stalls++
		leader.master().signal(syscall.SIGSTOP)
		defer leader.master().signal(syscall.SIGCONT)
	} else {
		s.kills++
		leader.master().kill()
		defer func() {
			leader.startMaster()
			s.startedAt[number] = time.Now()
		}()
	}
	s.eventually("another master leads in place of "+name, func() bool {
		successor := s.status().Leader
		return successor != "" && successor != name
	})
}

// settle waits for all that was due by the end.
func (s *soak) settle(end time.Time) {
	s.visitors.kill()
	s.firings.end = end
	s.eventually("every due time has a job that has ended, or a miss", s.firings.isSettled)
	s.eventually("the lasting agents are up, and the ephemeral ones are deleted", func() bool {
		status := s.status()
		return status.MinionsUp == soakAgents && status.MinionsDown == 0
	})
}
