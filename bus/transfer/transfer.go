// Package transfer moves bulk in either direction: a file to a minion or to the master, or a large return.
//
// One side drives a transfer with [Move], and exchanges it with the other side a [Piece] at a time. Only so many
// pieces are under way as the link carries in a second or two. So the link stays full, and whatever else uses it
// waits no longer than that. The other side keeps no state, and a transfer can go on from any offset.
package transfer

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"
)

const (
	// ChunkSize is the unit in which bulk is stored. A piece lies within one chunk.
	ChunkSize = 256 << 10
	// Unit divides the offset of every piece that [Move] makes, and the length of all but the last.
	Unit = 1 << 10
	// MaxWindow is about the most bytes that one transfer has under way.
	MaxWindow = 4 << 20
)

// ErrGone means that the other side no longer has all of the bulk.
var ErrGone = errors.New("the other side no longer has it")

// A Piece is a range of some bulk.
type Piece struct {
	Offset int64 `json:"offset"`
	Length int   `json:"length"`
	// Data travels raw, after the JSON of its message and a zero byte. JSON has no such byte.
	Data []byte `json:"-"`
}

// Chunk returns the number of the chunk that the piece lies in.
func (p Piece) Chunk() int { return int(p.Offset / ChunkSize) }

// Valid reports whether a piece has some bytes, and lies within one chunk.
func (p Piece) Valid() bool {
	return p.Offset >= 0 && p.Length > 0 && p.Length <= ChunkSize-int(p.Offset%ChunkSize)
}

// Of returns a valid piece's part of its chunk. That is short if the chunk is.
func (p Piece) Of(chunk []byte) []byte {
	start := min(int(p.Offset%ChunkSize), len(chunk))
	return chunk[start:min(start+p.Length, len(chunk))]
}

// Join returns a message with its JSON and the data of its piece.
func Join(json, data []byte) []byte { return slices.Concat(json, []byte{0}, data) }

// Split parts a message's JSON from the data of its piece.
func Split(message []byte) (json, data []byte) {
	json, data, _ = bytes.Cut(message, []byte{0})
	return json, data
}

// An Exchange sends or fetches one piece, and returns its data. It is called concurrently.
//
// A peer of the first release knows no pieces. For such a peer, an exchange returns the piece's whole chunk.
type Exchange func(context.Context, Piece) ([]byte, error)

// Move exchanges the bytes from an offset, which is a multiple of [Unit], up to an end.
// It passes them to deliver in order, and returns the first error of either function.
func Move(ctx context.Context, from, to int64, exchange Exchange, deliver func([]byte) error) error {
	m := mover{exchange: exchange, pace: newPace(), delivered: from, asked: from, end: to}
	defer m.abandon()
	for m.delivered < m.end {
		m.fillWindow(ctx)
		data, err := m.receive()
		if err == nil {
			err = deliver(data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

type mover struct {
	exchange              Exchange
	pace                  pace
	delivered, asked, end int64
	flights               []*flight // In order of offset.
}

// A flight is an exchange that is under way.
type flight struct {
	Piece
	began     time.Time
	delivered int64 // How far the transfer was when it began.
	cancel    context.CancelFunc
	done      chan struct{}
	err       error
}

func (m *mover) fillWindow(ctx context.Context) {
	for m.asked < m.end && m.pace.hasRoom(m.asked-m.delivered) {
		length := min(int64(m.pace.pieceLength()), ChunkSize-m.asked%ChunkSize, m.end-m.asked)
		piece := Piece{Offset: m.asked, Length: int(length)}
		flying, cancel := context.WithCancel(ctx)
		f := &flight{Piece: piece, began: time.Now(), delivered: m.delivered, cancel: cancel, done: make(chan struct{})}
		go func() {
			defer close(f.done)
			defer cancel()
			f.Data, f.err = m.exchange(flying, piece)
		}()
		m.flights = append(m.flights, f)
		m.asked += length
	}
}

// receive waits for the first flight, and returns the bytes that come next.
func (m *mover) receive() ([]byte, error) {
	f := m.flights[0]
	<-f.done
	m.flights = m.flights[1:]
	if f.err != nil {
		return nil, f.err
	}
	data := f.Data
	if isWholeChunk := len(data) > f.Length; isWholeChunk {
		data = Piece{Offset: f.Offset, Length: int(min(m.end-f.Offset, ChunkSize))}.Of(data)
		m.abandon()
		m.asked = f.Offset + int64(len(data))
		m.pace.wholeChunks = true
	}
	if len(data) < f.Length {
		return nil, ErrGone
	}
	m.delivered += int64(len(data))
	m.pace.observe(m.delivered-f.delivered, time.Since(f.began))
	return data, nil
}

// abandon ends the flights that are under way.
func (m *mover) abandon() {
	for _, f := range m.flights {
		f.cancel()
	}
	for _, f := range m.flights {
		<-f.done
	}
	m.flights = nil
}
