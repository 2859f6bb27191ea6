package monitor

import (
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/schedules"
)

// A View is the master's state at a scrape.
type View struct {
	bus.Standing
	// Figures is nil unless this master leads.
	Figures *Figures
}

// Figures are what only the leader knows.
type Figures struct {
	Queue                                 bus.QueueState
	Providers                             bus.ProvidersReply
	Minions, MinionsUp, KeysPending       int
	Slots, SlotsTaken                     int
	CleanupsPending, MinionsHeld, Freezes int
	Schedules                             schedules.Figures
	Sites                                 []bus.Site
	Triggers                              []bus.Trigger
	Notifiers                             []bus.Notifier
}

// A viewCollector collects the metrics of a view. It describes no metrics, as they differ between leader and follower.
type viewCollector func() View

func (viewCollector) Describe(chan<- *prometheus.Desc) {}

func (snapshot viewCollector) Collect(metrics chan<- prometheus.Metric) {
	view := snapshot()
	s := scrape(metrics)
	up := 0
	for _, master := range view.Masters {
		up += oneIf(master.Up)
		s.master(master)
	}
	s.gauge("build_info", "The master's release.", 1, prometheus.Labels{"release": bus.Release()})
	s.gauge("leader", "Whether this master leads.", oneIf(view.Figures != nil), nil)
	s.gauge("masters_up", "Masters that this one hears and that have caught up, itself included.", up, nil)
	if view.Figures != nil {
		s.figures(view.Figures)
		s.unattended(view.Figures)
		s.providers(view.Figures.Providers)
	}
}

func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}

type scrape chan<- prometheus.Metric

func (s scrape) add(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
	s <- prometheus.MustNewConstMetric(prometheus.NewDesc("brine_"+name, help, nil, labels), kind, value)
}

func (s scrape) gauge(name, help string, value int, labels prometheus.Labels) {
	s.add(prometheus.GaugeValue, name, help, float64(value), labels)
}

func (s scrape) master(m bus.Master) {
	labels := prometheus.Labels{"master": m.Name}
	s.gauge("master_catching_up", "Whether a master runs, and lacks part of the journal.", oneIf(m.CatchingUp), labels)
	s.gauge("master_config_differences", "Keys in which a master's config differs from the leader's.",
		len(m.ConfigDiffers), labels)
	s.gauge("master_info", "A master's release.", 1, prometheus.Labels{"master": m.Name, "release": m.Release})
}

func (s scrape) figures(f *Figures) {
	for _, status := range []batch.Status{
		batch.StatusQueued, batch.StatusWaiting, batch.StatusRunning, batch.StatusPaused, batch.StatusCanceling,
	} {
		s.gauge("jobs", "Unfinished jobs.", f.Queue.Counts[status], prometheus.Labels{"status": string(status)})
	}
	s.gauge("queue_drained", "Whether a drain refuses new jobs.", oneIf(f.Queue.Drained), nil)
	s.gauge("slots", "The sum of the windows of the batches that have started.", f.Slots, nil)
	s.gauge("slots_taken", "Minions that hold a slot.", f.SlotsTaken, nil)
	s.gauge("minions", "Accepted minions.", f.Minions, nil)
	s.gauge("minions_up", "Minions that are connected.", f.MinionsUp, nil)
	s.gauge("minions_held", "Minions that are held.", f.MinionsHeld, nil)
	s.gauge("freezes", "Freezes.", f.Freezes, nil)
	s.gauge("cleanups_pending", "Cleanups that jobs have left pending.", f.CleanupsPending, nil)
	s.gauge("keys_pending", "Keys that wait to be accepted.", f.KeysPending, nil)
}

// unattended has gauges of what is stored, since a counter would hide a miss that is recorded as a master starts.
func (s scrape) unattended(f *Figures) {
	s.gauge("schedules", "Schedules.", f.Schedules.All, nil)
	s.gauge("schedules_paused", "Schedules that are paused.", f.Schedules.Paused, nil)
	s.gauge("schedules_missed", "Schedules that missed their latest time, or any in the last hour.",
		f.Schedules.Missed, nil)
	s.gauge("schedules_failed", "Schedules whose latest job has failed.", f.Schedules.Failed, nil)
	var unreachable, relaysDown int
	for _, site := range f.Sites {
		unreachable += oneIf(site.Unreachable)
		for _, relay := range site.Relays {
			relaysDown += oneIf(!relay.Up)
		}
	}
	s.gauge("sites_unreachable", "Sites of which no relay is connected.", unreachable, nil)
	s.gauge("relays_down", "Relays that have connected before, and are not connected now.", relaysDown, nil)
	for _, t := range f.Triggers {
		s.gauge("trigger_stopped", "Whether a trigger has stopped, for all minions or for some.",
			oneIf(t.Stopped || t.StoppedFor.Count > 0), prometheus.Labels{"trigger": t.Name})
	}
	for _, n := range f.Notifiers {
		labels := prometheus.Labels{"notifier": n.Name}
		s.gauge("notifications_waiting", "A notifier's backlog.", n.Waiting, labels)
		s.add(prometheus.CounterValue, "notifications_delivered_total", "Notifications that a receiver has taken.",
			float64(n.Delivered), labels)
		s.add(prometheus.CounterValue, "notifications_dropped_total", "Notifications that were given up.",
			float64(n.Dropped), labels)
	}
}

func (s scrape) providers(reply bus.ProvidersReply) {
	for _, p := range reply.Providers {
		labels := prometheus.Labels{"provider": p.Name}
		s.gauge("provider_launchers", "Launchers that are online.", len(p.Launchers), labels)
		s.usage("provider", "that a provider has made or lends", p.Usage, labels)
		for _, user := range slices.Sorted(maps.Keys(p.Users)) {
			ofUser := prometheus.Labels{"provider": p.Name, "user": user}
			s.usage("lent", "that a user has borrowed", p.Users[user], ofUser)
		}
	}
	for _, f := range reply.Requests {
		labels := prometheus.Labels{"state": string(f.State), "label": f.Label, "provider": f.Provider}
		wait := time.Duration(f.Wait).Seconds()
		if f.State.Waiting() {
			s.gauge("node_requests_waiting", "Node requests that wait.", f.Count, labels)
			s.add(prometheus.GaugeValue, "node_requests_waiting_seconds", "The sum of their waits so far.",
				wait, labels)
		} else {
			s.add(prometheus.CounterValue, "node_requests_total", "Node requests that were completed.",
				float64(f.Count), labels)
			s.add(prometheus.CounterValue, "node_request_wait_seconds_total", "The sum of their waits.", wait, labels)
		}
	}
}

func (s scrape) usage(prefix, which string, u bus.Usage, labels prometheus.Labels) {
	s.gauge(prefix+"_instances", "Machines "+which+".", u.Instances, labels)
	s.gauge(prefix+"_cores", "Cores of the machines "+which+".", u.Cores, labels)
	s.gauge(prefix+"_ram_bytes", "RAM of the machines "+which+".", u.RAM<<20, labels)
}
