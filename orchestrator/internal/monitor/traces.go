package monitor

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"strings"

	"github.com/rs/zerolog"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/effects"
)

// spanQueue holds the calls of a large batch, which may all end within a second.
const spanQueue = 32 << 10

// A tracer derives the ids of traces and spans from jids, so that every master arrives at the same ones.
type tracer struct {
	cluster  string
	provider *sdk.TracerProvider
	trace.Tracer
}

// newTracer returns nil unless the environment names an endpoint or an exporter.
func newTracer(ctx context.Context, opts Options) (*tracer, error) {
	otlp := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	kind := os.Getenv("OTEL_TRACES_EXPORTER")
	protocol := cmp.Or(otlp("PROTOCOL"), "http/protobuf")
	disabled := strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true")
	if disabled || kind == "none" || (kind == "" && otlp("ENDPOINT") == "") {
		return nil, nil
	}
	if (kind != "" && kind != "otlp") || protocol != "http/protobuf" {
		opts.Log.Warn().Msg("no traces are sent, as only OTEL_TRACES_EXPORTER=otlp " +
			"with OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf is supported")
		return nil, nil
	}
	exporter, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, fmt.Errorf("traces: %w; correct the OTEL_* variables", err)
	}
	self, err := resource.New(ctx, resource.WithAttributes(
		attribute.String("service.name", "brine-master"),
		attribute.String("service.version", bus.Release()),
		attribute.String("service.instance.id", opts.Name),
	), resource.WithFromEnv())
	if err != nil {
		opts.Log.Warn().Err(err).Msg("some of OTEL_RESOURCE_ATTRIBUTES is left out")
	}
	var batching []sdk.BatchSpanProcessorOption
	if os.Getenv("OTEL_BSP_MAX_QUEUE_SIZE") == "" {
		batching = append(batching, sdk.WithMaxQueueSize(spanQueue))
	}
	provider := sdk.NewTracerProvider(
		sdk.WithResource(self),
		sdk.WithIDGenerator(givenIDs{}),
		sdk.WithBatcher(logged{exporter, opts.Log}, batching...),
	)
	return &tracer{opts.Cluster, provider, provider.Tracer("brine")}, nil
}

func (t *tracer) contextOf(root, id string) trace.SpanContext {
	ofRoot := sha256.Sum256([]byte(t.cluster + root))
	ofSpan := sha256.Sum256([]byte(id))
	return trace.NewSpanContext(trace.SpanContextConfig{
		TraceID:    trace.TraceID(ofRoot[:]),
		SpanID:     trace.SpanID(ofSpan[:]),
		TraceFlags: trace.FlagsSampled,
	})
}

func (t *tracer) export(ctx context.Context, s effects.Span) {
	ctx = context.WithValue(ctx, givenIDs{}, t.contextOf(s.Root, s.ID))
	if s.Parent != "" {
		// The root span ends last. So a trial root, which is never ended, tells now whether the sampler will take it.
		if _, root := t.Start(ctx, "", trace.WithNewRoot()); !root.SpanContext().IsSampled() {
			return
		}
		ctx = trace.ContextWithSpanContext(ctx, t.contextOf(s.Root, s.Parent))
	}
	_, span := t.Start(ctx, strings.TrimSpace(string(s.Kind)+" "+s.Name), trace.WithTimestamp(s.Start))
	for key, value := range map[string]string{
		"jid":    s.JID,
		"user":   s.User,
		"step":   s.Step,
		"minion": s.Minion,
		"status": s.Status,
	} {
		if value != "" {
			span.SetAttributes(attribute.String("brine."+key, value))
		}
	}
	if s.Failed {
		span.SetStatus(codes.Error, s.Status)
	}
	span.End(trace.WithTimestamp(s.End))
}

// givenIDs generates the ids that the context has under this key.
type givenIDs struct{}

func (g givenIDs) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	given, _ := ctx.Value(g).(trace.SpanContext)
	return given.TraceID(), given.SpanID()
}

func (g givenIDs) NewSpanID(ctx context.Context, _ trace.TraceID) trace.SpanID {
	_, id := g.NewIDs(ctx)
	return id
}

// logged reports an exporter's errors in the master's log, and not through the library's global handler.
type logged struct {
	sdk.SpanExporter
	log zerolog.Logger
}

func (l logged) ExportSpans(ctx context.Context, spans []sdk.ReadOnlySpan) error {
	if err := l.SpanExporter.ExportSpans(ctx, spans); err != nil {
		l.log.Warn().Err(err).Int("count", len(spans)).Msg("spans were lost")
	}
	return nil
}
