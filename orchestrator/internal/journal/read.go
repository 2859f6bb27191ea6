package journal

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
)

// A Record is a stored [Write].
type Record struct {
	Subject string
	Data    []byte
	// First and Next are the positions from which to read it again, and to read on.
	First, Next uint64
}

// Read yields the records of a subject, which may have wildcards, from a
// position on. It passes over any that a crash left without all its pieces.
func (j *Journal) Read(ctx context.Context, subject string, from uint64) iter.Seq2[Record, error] {
	return records(oneByOne(ctx, j.chain, prefix+subject, from))
}

// messages are some of a stream's, in order. They end with the first error.
type messages = iter.Seq2[*jetstream.RawStreamMsg, error]

// oneByOne asks the stream's leader for each message that matches a filter, from a position on.
func oneByOne(ctx context.Context, stream jetstream.Stream, filter string, from uint64) messages {
	return func(yield func(*jetstream.RawStreamMsg, error) bool) {
		for next := max(from, 1); ; {
			m, err := checked(stream.GetMsg(ctx, next, jetstream.WithGetMsgSubject(filter)))
			if errors.Is(err, ErrNotFound) || !yield(m, err) || err != nil {
				return
			}
			next = m.Sequence + 1
		}
	}
}

// records joins the pieces of the chain's records.
func records(from messages) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		var r Record
		wantPiece := 1
		for m, err := range from {
			if err != nil {
				yield(Record{}, err)
				return
			}
			piece, pieces := 1, 1
			if header := m.Header.Get(pieceHeader); header != "" {
				_, _ = fmt.Sscanf(header, "%d/%d", &piece, &pieces) // Only Commit writes it.
			}
			if piece == 1 {
				r = Record{Subject: strings.TrimPrefix(m.Subject, prefix), First: m.Sequence}
				wantPiece = 1
			}
			if piece != wantPiece {
				continue
			}
			r.Data = append(r.Data, m.Data...)
			r.Next = m.Sequence + 1
			wantPiece++
			if piece == pieces && !yield(r, nil) {
				return
			}
		}
	}
}

// Last returns the newest record of a subject whose records fit in one piece.
func (j *Journal) Last(ctx context.Context, subject string) ([]byte, error) {
	m, err := checked(j.chain.GetLastMsgForSubject(ctx, prefix+subject))
	if err != nil {
		return nil, err
	}
	return m.Data, nil
}

func checked(m *jetstream.RawStreamMsg, err error) (*jetstream.RawStreamMsg, error) {
	switch {
	case errors.Is(err, jetstream.ErrMsgNotFound):
		return nil, ErrNotFound
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	case formatOf(m) < FirstFormat || formatOf(m) > Format:
		const text = "%w: %s is in format %s and this release reads up to format %d; upgrade brine-master"
		return nil, fmt.Errorf(text, ErrFormat, m.Subject, m.Header.Get(formatHeader), Format)
	}
	return m, nil
}

// IsUnavailable reports whether a read has failed for want of an answer, as it does while the masters elect a leader.
func IsUnavailable(err error) bool {
	if refusal, refused := errors.AsType[*jetstream.APIError](err); refused {
		return refusal.Code == http.StatusServiceUnavailable
	}
	return errors.Is(err, ErrUnavailable) || errors.Is(err, context.DeadlineExceeded) ||
		errors.Is(err, nats.ErrNoResponders)
}

// Subjects lists the subjects that match a filter and have records, sorted.
func (j *Journal) Subjects(ctx context.Context, filter string) ([]string, error) {
	return j.subjectsIn(ctx, Stream, prefix, filter)
}

func (j *Journal) subjectsIn(ctx context.Context, name, prefix, filter string) ([]string, error) {
	stream, err := j.js.Stream(ctx, name) // Info is not safe on a handle that others use.
	if err != nil {
		return nil, err
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(prefix+filter))
	if err != nil {
		return nil, err
	}
	subjects := make([]string, 0, len(info.State.Subjects))
	for subject := range info.State.Subjects {
		subjects = append(subjects, strings.TrimPrefix(subject, prefix))
	}
	slices.Sort(subjects)
	return subjects, nil
}

// ReadAll returns the records that match a filter, from a position on. If keep is not nil, it chooses among their
// subjects.
//
// It reads many stretches of the chain at once, since on a busy master a round trip for each record would take minutes.
func (j *Journal) ReadAll(
	ctx context.Context, filter string, from uint64, keep func(subject string) bool,
) ([]Record, error) {
	stream, err := j.js.Stream(ctx, Stream)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	const (
		readers      = 32
		maxStretches = 256
	)
	state := stream.CachedInfo().State
	from = max(from, state.FirstSeq)
	span := max(state.LastSeq+1, from) - from
	length := max(span/maxStretches, 4)
	stretches := make([][]Record, span/length+1)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(readers)
	start := from
	for i := range stretches {
		first, next := start, start+length
		group.Go(func() error {
			for record, err := range j.Read(ctx, filter, first) {
				if err != nil || record.First >= next {
					return err
				}
				if keep == nil || keep(record.Subject) {
					stretches[i] = append(stretches[i], record)
				}
			}
			return nil
		})
		start = next
	}
	err = group.Wait()
	return slices.Concat(stretches...), err
}
