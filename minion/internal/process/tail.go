package process

import (
	"bytes"
	"os"
	"path/filepath"
)

// A Tail follows one of a command's streams as it is written.
type Tail struct {
	path string
	read int64
}

// Tails returns the tails of stdout and stderr.
func (p *Process) Tails() (stdout, stderr *Tail) {
	return &Tail{path: filepath.Join(p.dir, "stdout")}, &Tail{path: filepath.Join(p.dir, "stderr")}
}

// Next returns the next whole lines, at most limit bytes of them, and where in the stream they start.
// If it has fallen far behind it skips to the newest. The last call also gets an unfinished line.
func (t *Tail) Next(limit int64, last bool) (lines []byte, from int64) {
	const backlog = 8 // Calls' worth, so that a mere burst loses nothing.
	file, err := os.Open(t.path)
	if err != nil { // Nothing has been written.
		return nil, t.read
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, t.read
	}
	behind := info.Size() - t.read
	skip := behind > backlog*limit || last && behind > limit
	if skip {
		t.read = info.Size() - limit
	}
	lines = make([]byte, min(max(behind, 0), limit))
	n, _ := file.ReadAt(lines, t.read) // What cannot be read now is tried again.
	lines = lines[:n]
	if start := bytes.IndexByte(lines, '\n') + 1; skip && start < n {
		lines = lines[start:]
		t.read += int64(start)
	}
	if end := bytes.LastIndexByte(lines, '\n') + 1; !last && (end > 0 || int64(len(lines)) < limit) {
		lines = lines[:end]
	}
	from = t.read
	t.read += int64(len(lines))
	return lines, from
}
