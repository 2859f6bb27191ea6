package transfer

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
)

const (
	// firstRepeat is several times what a piece should take, since a repeat may bring a second copy.
	firstRepeat   = 6 * time.Second
	longestRepeat = 24 * time.Second
)

// An Asker fetches pieces by messages that may be lost. It is safe for concurrent use.
type Asker struct {
	// Ask sends the request for a piece. Its error ends the exchange.
	Ask func(Piece) error
	// Patience is how long one piece may take, with all its repeats.
	Patience time.Duration

	mu      sync.Mutex
	waiting map[span]chan []byte
}

// A span has the length too, since an earlier try of the transfer may have asked for another.
type span struct {
	offset int64
	length int
}

// Exchange is an [Exchange].
func (a *Asker) Exchange(ctx context.Context, p Piece) ([]byte, error) {
	asked := span{p.Offset, p.Length}
	answer := a.await(asked)
	defer a.forget(asked)
	givingUp := time.After(a.Patience)
	waits := backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(firstRepeat),
		backoff.WithMaxInterval(longestRepeat),
		backoff.WithRandomizationFactor(0),
		backoff.WithMaxElapsedTime(0),
	)
	for {
		if err := a.Ask(p); err != nil {
			return nil, err
		}
		select {
		case data := <-answer:
			return data, nil
		case <-time.After(waits.NextBackOff()):
		case <-givingUp:
			return nil, fmt.Errorf("no answer has come for %s", a.Patience)
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (a *Asker) await(asked span) <-chan []byte {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.waiting == nil {
		a.waiting = map[span]chan []byte{}
	}
	a.waiting[asked] = make(chan []byte, 1)
	return a.waiting[asked]
}

func (a *Asker) forget(asked span) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.waiting, asked)
}

// Answer takes the other side's answer: a piece or, if that is nil, a whole chunk from a peer of the first release.
func (a *Asker) Answer(piece *Piece, number int, chunk []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for asked, answer := range a.waiting {
		switch {
		case piece != nil && asked == span{piece.Offset, piece.Length} && len(piece.Data) <= asked.length:
			answer <- piece.Data
		case piece == nil && int(asked.offset/ChunkSize) == number:
			answer <- chunk
		default:
			continue
		}
		delete(a.waiting, asked)
	}
}
