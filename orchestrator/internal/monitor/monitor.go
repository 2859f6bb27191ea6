// Package monitor shows a master to Prometheus and OpenTelemetry. Neither can slow a turn down:
// counters are in memory, and spans wait in a bounded queue that drops what does not fit.
//
// No label's values grow with the fleet or with the jobs.
package monitor

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/rs/zerolog"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/orchestrator/internal/core/effects"
)

const maxScrapes = 4 // At once.

// Options are a monitor's settings.
type Options struct {
	// Name is the master's. Cluster is the same for all masters that share a journal, and differs from any other's.
	Name, Cluster string
	// View is called for each scrape.
	View func() View
	Log  zerolog.Logger
}

// A Monitor lasts as long as its master. It is safe for concurrent use.
type Monitor struct {
	registry *prometheus.Registry
	tracer   *tracer // Nil if nobody wants traces.

	jobs, outcomes, cuts *prometheus.CounterVec
	connections, terms   prometheus.Counter
	wait, write          prometheus.Histogram
}

// New returns a monitor, which exports traces if the OTEL_* variables ask for that.
func New(ctx context.Context, opts Options) (*Monitor, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		viewCollector(opts.View),
	)
	with := promauto.With(registry)
	m := &Monitor{
		registry: registry,
		jobs: with.NewCounterVec(prometheus.CounterOpts{
			Name: "brine_jobs_ended_total",
			Help: "Jobs that have ended.",
		}, []string{"kind", "status"}),
		outcomes: with.NewCounterVec(prometheus.CounterOpts{
			Name: "brine_outcomes_total",
			Help: "Targets of the batches that have ended.",
		}, []string{"outcome"}),
		cuts: with.NewCounterVec(prometheus.CounterOpts{
			Name: "brine_retention_cuts_total",
			Help: "Times that jobs or audit entries were dropped before their time, for want of room.",
		}, []string{"what"}),
		connections: with.NewCounter(prometheus.CounterOpts{
			Name: "brine_minion_connections_total",
			Help: "Times that a minion has connected or reconnected.",
		}),
		terms: with.NewCounter(prometheus.CounterOpts{
			Name: "brine_terms_total",
			Help: "Times that this master has begun to lead.",
		}),
		wait: with.NewHistogram(prometheus.HistogramOpts{
			Name:    "brine_queue_wait_seconds",
			Help:    "How long jobs waited for their locks and a place.",
			Buckets: []float64{.1, 1, 10, 60, 300, 1800, 7200},
		}),
		write: with.NewHistogram(prometheus.HistogramOpts{
			Name:    "brine_journal_write_seconds",
			Help:    "How long it took to store a turn.",
			Buckets: prometheus.ExponentialBuckets(.001, 4, 8),
		}),
	}
	// Each counter starts at zero, since a rate needs a sample from before the first increment.
	for _, status := range []batch.Status{batch.StatusSuccess, batch.StatusError, batch.StatusCanceled} {
		m.jobs.WithLabelValues(string(effects.OfBatch), string(status))
		m.jobs.WithLabelValues(string(effects.OfWorkflow), string(status))
	}
	for _, outcome := range []batch.Outcome{
		batch.OK, batch.Failed, batch.Interrupted, batch.TimedOut, batch.Down, batch.Skipped, batch.Held,
	} {
		m.outcomes.WithLabelValues(string(outcome))
	}
	m.cuts.WithLabelValues("jobs")
	m.cuts.WithLabelValues("audit")
	var err error
	m.tracer, err = newTracer(ctx, opts)
	return m, err
}

// Handler serves the metrics.
func (m *Monitor) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes})
}

// Traces reports whether spans are exported.
func (m *Monitor) Traces() bool { return m.tracer != nil }

// Leading notes that the master has begun to lead.
func (m *Monitor) Leading() { m.terms.Inc() }

// RetentionCut notes that some of the "jobs" or of the "audit" trail has been dropped early.
func (m *Monitor) RetentionCut(what string) { m.cuts.WithLabelValues(what).Inc() }

// Stored notes a turn, and how long its writes took.
func (m *Monitor) Stored(ctx context.Context, t effects.Turn, took time.Duration) {
	if len(t.Writes) > 0 {
		m.write.Observe(took.Seconds())
	}
	for _, event := range t.Events {
		if strings.HasPrefix(event.Tag, "salt/minion/") {
			m.connections.Inc()
		}
	}
	for _, span := range t.Spans {
		switch span.Kind {
		case effects.OfWait:
			m.wait.Observe(span.End.Sub(span.Start).Seconds())
		case effects.OfBatch, effects.OfWorkflow:
			m.jobs.WithLabelValues(string(span.Kind), span.Status).Inc()
		default:
		}
		for outcome, count := range span.Counts {
			m.outcomes.WithLabelValues(string(outcome)).Add(float64(count))
		}
		if m.tracer != nil {
			m.tracer.export(ctx, span)
		}
	}
}

// Close sends the spans that are left, even if the context has ended.
func (m *Monitor) Close(ctx context.Context) {
	if m.tracer != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
		defer cancel()
		_ = m.tracer.provider.Shutdown(ctx) // Its exporter logs what fails.
	}
}
