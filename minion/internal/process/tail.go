package process

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"time"
	"unicode/utf8"
)

// A Tail follows one of a command's streams as it is written.
type Tail struct {
	path string
	read int64
	// heldSince is when it first kept back an unfinished line, if it does.
	heldSince time.Time
}

// holdTime is how long a line has to be finished, before what there is of it is sent: dots, or a progress bar.
const holdTime = time.Second

// Tails returns the tails of stdout and stderr.
func (p *Process) Tails() (stdout, stderr *Tail) {
	return &Tail{path: filepath.Join(p.dir, "stdout")}, &Tail{path: filepath.Join(p.dir, "stderr")}
}

// Next returns the next whole lines, at most limit bytes of them, and where in the stream they start.
// If it has fallen far behind it skips to the newest.
// An unfinished line comes after [holdTime], or with the last call.
func (t *Tail) Next(now time.Time, limit int64, last bool) (lines []byte, from int64) {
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
	if !last {
		lines = t.ready(now, lines, int64(len(lines)) == limit)
	}
	from = t.read
	t.read += int64(len(lines))
	return lines, from
}

// ready returns the part of some text that need wait no longer. If the text is full, no more can be added to it.
func (t *Tail) ready(now time.Time, text []byte, full bool) []byte {
	end := bytes.LastIndexByte(text, '\n') + 1
	if end > 0 || len(text) == 0 || full {
		t.heldSince = time.Time{}
		return text[:cmp.Or(end, len(text))]
	}
	t.heldSince = cmp.Or(t.heldSince, now)
	if now.Sub(t.heldSince) < holdTime {
		return nil
	}
	t.heldSince = time.Time{}
	return withoutCutRune(text)
}

// withoutCutRune leaves out the first bytes of a character whose others are still to be written.
func withoutCutRune(text []byte) []byte {
	for start := len(text) - 1; start >= max(len(text)-utf8.UTFMax, 0); start-- {
		if utf8.RuneStart(text[start]) && !utf8.FullRune(text[start:]) {
			return text[:start]
		}
	}
	return text
}
