package bus

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"math"
)

// A File is known by its content, and travels in chunks.
type File struct {
	SHA256 string `json:"sha256"`
	Size   int64  `json:"size"`
}

// Identify reads all of a file's content.
func Identify(content io.ReaderAt) (File, error) {
	hash := sha256.New()
	size, err := io.Copy(hash, io.NewSectionReader(content, 0, math.MaxInt64))
	return File{hex.EncodeToString(hash.Sum(nil)), size}, err
}

// Chunks returns how many chunks the file has.
func (f File) Chunks() int { return int((f.Size + ChunkSize - 1) / ChunkSize) }

// ChunkLen returns the length of one of them.
func (f File) ChunkLen(number int) int { return int(min(f.Size-int64(number)*ChunkSize, ChunkSize)) }

// ReadChunk reads one of them.
func (f File) ReadChunk(content io.ReaderAt, number int) ([]byte, error) {
	data := make([]byte, f.ChunkLen(number))
	if n, err := content.ReadAt(data, int64(number)*ChunkSize); n < len(data) {
		return nil, fmt.Errorf("the file changed as it was read: %w", err)
	}
	return data, nil
}
