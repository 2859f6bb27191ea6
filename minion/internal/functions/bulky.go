package functions

import (
	"bytes"
	"io"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/bigjson"
)

// Bulky returns a function that writes the return as JSON without holding that, or nil unless the return is a large
// text or a command's large output. As JSON those can be six times as large.
func (r Result) Bulky() func(io.Writer) error {
	switch value := r.Return.(type) {
	case string:
		if len(value) > bus.ChunkSize {
			return func(w io.Writer) error { return bigjson.WriteText(w, value) }
		}
	case commandResult:
		if len(value.Stdout)+len(value.Stderr) > bus.ChunkSize {
			return value.writeJSON
		}
	}
	return nil
}

// writeJSON encodes the result with empty streams, which are its only empty strings, and fills those in.
func (r commandResult) writeJSON(w io.Writer) error {
	streams := []string{r.Stdout, r.Stderr}
	r.Stdout = ""
	r.Stderr = ""
	rest, err := bus.Encode(r)
	if err != nil {
		return err
	}
	for _, text := range streams {
		before, after, _ := bytes.Cut(rest, []byte(`""`))
		if _, err := w.Write(before); err != nil {
			return err
		}
		if err := bigjson.WriteText(w, text); err != nil {
			return err
		}
		rest = after
	}
	_, err = w.Write(rest)
	return err
}
