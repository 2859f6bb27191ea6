package files

import (
	"context"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/transfer"
)

// maxPartialChunks come to 64 MiB at most. Beyond that the oldest is dropped, and its uploader sends it again.
const maxPartialChunks = 256

// uploads are the chunks of which only some pieces have come. They last no longer than the term.
type uploads struct {
	mu      sync.Mutex
	partial *lru.Cache[chunkOfFile, *partialChunk]
}

type chunkOfFile struct {
	bus.File
	number int
}

type partialChunk struct {
	data    []byte
	missing map[int]bool // The offsets of its units that have not come.
}

func newUploads() *uploads {
	partial, _ := lru.New[chunkOfFile, *partialChunk](maxPartialChunks) // It fails only for a size below 1.
	return &uploads{partial: partial}
}

// add takes a piece, and returns its chunk if that is now complete.
func (u *uploads) add(file bus.File, piece transfer.Piece) []byte {
	key := chunkOfFile{file, piece.Chunk()}
	length := file.ChunkLen(key.number)
	if piece.Length == length {
		return piece.Data
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	chunk, begun := u.partial.Get(key)
	if !begun {
		chunk = &partialChunk{data: make([]byte, length), missing: map[int]bool{}}
		for offset := 0; offset < length; offset += transfer.Unit {
			chunk.missing[offset] = true
		}
		u.partial.Add(key, chunk)
	}
	start := int(piece.Offset % transfer.ChunkSize)
	copy(chunk.data[start:], piece.Data)
	for offset := start; offset < start+piece.Length; offset += transfer.Unit {
		delete(chunk.missing, offset)
	}
	if len(chunk.missing) > 0 {
		return nil
	}
	u.partial.Remove(key)
	return chunk.data
}

// IsPieceOf reports whether a piece has its data, and is one that a transfer of a file could make.
func IsPieceOf(file bus.File, piece transfer.Piece) bool {
	if !piece.Valid() || len(piece.Data) != piece.Length || piece.Offset%transfer.Unit != 0 {
		return false
	}
	rest := file.Size - piece.Offset
	return int64(piece.Length) == rest || int64(piece.Length) < rest && piece.Length%transfer.Unit == 0
}

// PutPiece takes a piece of an upload, for which [IsPieceOf] holds. It is stored once its chunk is complete.
func (s *Store) PutPiece(ctx context.Context, file bus.File, piece transfer.Piece) error {
	chunk := s.uploads.add(file, piece)
	if chunk == nil {
		return nil
	}
	_, err := s.Put(ctx, file, piece.Chunk(), chunk)
	return err
}

// Missing makes room for a file, and returns the first range of it that is not stored. That is empty if all is.
func (s *Store) Missing(ctx context.Context, file bus.File) (from, to int64, err error) {
	stored, err := s.journal.ChunkNumbers(ctx, Owner, file.SHA256)
	if err != nil {
		return 0, 0, err
	}
	whole, err := s.begin(ctx, file, int64(len(stored))*bus.ChunkSize)
	if whole || err != nil {
		return 0, 0, err
	}
	first := 0
	for stored[first] {
		first++
	}
	end := first
	for end < file.Chunks() && !stored[end] {
		end++
	}
	if end == first {
		return 0, 0, nil
	}
	return int64(first) * bus.ChunkSize, min(int64(end)*bus.ChunkSize, file.Size), nil
}
