package transfer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// headerSize is about what NATS, TLS and the JSON add to a piece.
const headerSize = 200

// A link carries answers one after another at its rate, in virtual time.
type link struct {
	bitsPerSecond float64
	roundTrip     time.Duration
	random        *rand.Rand

	mu          sync.Mutex
	sent        []parcel // At this instant.
	freeAt      time.Time
	longestWait time.Duration
}

type parcel struct {
	transfer int
	piece    Piece
	arrive   func()
}

func (l *link) timeFor(size int) time.Duration {
	return time.Duration(float64(size) * 8 / l.bitsPerSecond * float64(time.Second))
}

// send has a parcel arrive once the link has carried it.
func (l *link) send(p parcel) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sent = append(l.sent, p)
	if len(l.sent) == 1 {
		time.AfterFunc(time.Nanosecond, l.carry)
	}
}

// carry takes the parcels of one instant in a seeded order, where Go's scheduler would give another at each run.
func (l *link) carry() {
	l.mu.Lock()
	defer l.mu.Unlock()
	slices.SortFunc(l.sent, func(a, b parcel) int {
		return cmp.Or(cmp.Compare(a.transfer, b.transfer), cmp.Compare(a.piece.Offset, b.piece.Offset))
	})
	for _, i := range l.random.Perm(len(l.sent)) {
		wait := max(time.Until(l.freeAt), 0)
		l.longestWait = max(l.longestWait, wait)
		l.freeAt = time.Now().Add(wait + l.timeFor(l.sent[i].piece.Length+headerSize))
		time.AfterFunc(time.Until(l.freeAt)+l.roundTrip, l.sent[i].arrive)
	}
	l.sent = nil
}

func chunkOf(bulk []byte, p Piece) []byte {
	start := min(p.Chunk()*ChunkSize, len(bulk))
	return bulk[start:min(start+ChunkSize, len(bulk))]
}

func randomBulk(size int) []byte {
	bulk := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(bulk)
	return bulk
}

// fetch moves some bulk from an offset on, and checks each byte.
func fetch(ctx context.Context, bulk []byte, from int, asker *Asker) error {
	rest := bulk[from:]
	err := Move(ctx, int64(from), int64(len(bulk)), asker.Exchange, func(data []byte) error {
		if !bytes.HasPrefix(rest, data) {
			return fmt.Errorf("other bytes came at %d", len(bulk)-len(rest))
		}
		rest = rest[len(data):]
		return nil
	})
	if err == nil && len(rest) > 0 {
		return fmt.Errorf("%d bytes never came", len(rest))
	}
	return err
}

func TestTransfersFillALinkAndKeepItsQueueShort(t *testing.T) {
	const kbit, mbit, ms = 1e3, 1e6, time.Millisecond
	for _, c := range []struct {
		bitsPerSecond   float64
		roundTrip       time.Duration
		transfers, size int
		apart           time.Duration
	}{
		{256 * kbit, 0, 1, 1 << 20, 0},
		{256 * kbit, 600 * ms, 1, 1 << 20, 0},
		{256 * kbit, 50 * ms, 20, 200 << 10, 0},
		{1 * mbit, 20 * ms, 4, 1 << 20, 0},
		{1 * mbit, 20 * ms, 8, 1 << 20, 3 * time.Second},
		{10 * mbit, 0, 40, 2 << 20, 0},
		{10 * mbit, 20 * ms, 40, 2 << 20, 20 * ms},
		{100 * mbit, 100 * ms, 1, 50e6, 0},
		{100 * mbit, 5 * ms, 200, 1 << 20, 0},
	} {
		for seed := range uint64(4) {
			synctest.Test(t, func(t *testing.T) {
				random := rand.New(rand.NewPCG(seed, 0))
				l := &link{bitsPerSecond: c.bitsPerSecond, roundTrip: c.roundTrip, random: random}
				bulk := randomBulk(c.size)
				began := time.Now()
				var transfers sync.WaitGroup
				for transfer := range c.transfers {
					asker := &Asker{Patience: time.Minute}
					asker.Ask = func(p Piece) error {
						p.Data = p.Of(chunkOf(bulk, p))
						l.send(parcel{transfer, p, func() { asker.Answer(&p, 0, nil) }})
						return nil
					}
					transfers.Go(func() {
						if err := fetch(t.Context(), bulk, 0, asker); err != nil {
							t.Error(err)
						}
					})
					time.Sleep(c.apart)
				}
				transfers.Wait()
				ratio := float64(time.Since(began)) / float64(l.timeFor(c.transfers*c.size))
				if ratio > 1.15 || l.longestWait > 4*time.Second {
					t.Errorf("%+v, seed %d: %.2f times the link's time, wait %s", c, seed, ratio, l.longestWait)
				}
			})
		}
	}
}

func TestBulkComesWholeFromAnyPeer(t *testing.T) {
	for seed := range uint64(200) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			sizes := []int{0, 1, firstWindow, ChunkSize, ChunkSize + 1, random.IntN(4 * ChunkSize)}
			bulk := randomBulk(sizes[random.IntN(len(sizes))])
			from := random.IntN(len(bulk)/Unit+1) * Unit * random.IntN(2)
			newAnswers := random.IntN(12) // Then a peer of the first release takes over.

			var mu sync.Mutex
			asker := &Asker{Patience: time.Hour}
			asker.Ask = func(p Piece) error {
				mu.Lock()
				defer mu.Unlock()
				if !p.Valid() {
					return fmt.Errorf("it asked for %+v", p)
				}
				newAnswers--
				answer := func() { asker.Answer(nil, p.Chunk(), chunkOf(bulk, p)) }
				if newAnswers >= 0 || seed%2 == 0 {
					p.Data = p.Of(chunkOf(bulk, p))
					answer = func() { asker.Answer(&p, 0, nil) }
				}
				for range random.IntN(3) { // It is lost, or comes once or twice, and in any order.
					time.AfterFunc(time.Duration(random.IntN(8000))*time.Millisecond, answer)
				}
				return nil
			}
			if err := fetch(t.Context(), bulk, from, asker); err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
		})
	}
}

func TestTransferEndsIfThePeerLacksTheRestOrIsSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bulk := randomBulk(2 * ChunkSize)
		asker := &Asker{Patience: time.Minute}
		asker.Ask = func(p Piece) error {
			p.Data = p.Of(chunkOf(bulk[:ChunkSize+1], p))
			asker.Answer(&p, 0, nil)
			return nil
		}
		if err := fetch(t.Context(), bulk, 0, asker); !errors.Is(err, ErrGone) {
			t.Errorf("from a peer that lacks the rest: %v", err)
		}
		asker.Ask = func(Piece) error { return nil }
		if err := fetch(t.Context(), bulk, 0, asker); fmt.Sprint(err) != "no answer has come for 1m0s" {
			t.Errorf("from a silent peer: %v", err)
		}
	})
}
