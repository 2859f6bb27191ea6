package render

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"strings"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/bigjson"
)

// expand writes whole lines of some format, with each stub's text as that format would have shown it.
func (s *spool) expand(w io.Writer, lines []byte, format string) error {
	out := bufio.NewWriter(w) // It keeps its first error, and every later write returns that.
	for {
		at := bytes.Index(lines, []byte(stubPrefix()))
		if at < 0 {
			_, _ = out.Write(lines)
			return out.Flush()
		}
		before := lines[:at]
		end := min(at+len(stubPrefix())+2*sha256.Size, len(lines))
		content := s.content(string(lines[at:end]))
		if content == nil {
			return errors.New("a large return is missing from its temporary file")
		}
		_, _ = out.Write(before)
		margin := string(before[bytes.LastIndexByte(before, '\n')+1:])
		var err error
		switch {
		case !ForPeople(format):
			err = writeAsSent(out, content)
		case strings.HasSuffix(margin, `"`): // In txt, a list or a map is JSON.
			err = writeEncoded(out, content)
		case format == "txt" && strings.HasSuffix(margin, ": "):
			err = writeLines(out, content, margin, true)
		default:
			err = writeLines(out, content, strings.Repeat(" ", len(margin)), false)
		}
		if err != nil {
			return err
		}
		lines = lines[end:]
	}
}

// eachText passes on a JSON string's text in parts, none of which ends between a carriage return and a line feed.
func eachText(content io.Reader, each func(string) error) error {
	var held string
	err := bigjson.Split(content, func(part []byte) error {
		text, err := bigjson.Unquote(part)
		if err != nil {
			return err
		}
		text = held + text
		ready := strings.TrimSuffix(text, "\r")
		held = text[len(ready):]
		return each(ready)
	})
	if err != nil {
		return err
	}
	return each(held)
}

// writeAsSent is [JSON] for a string's content.
func writeAsSent(out *bufio.Writer, content io.Reader) error {
	return bigjson.Split(content, func(part []byte) error {
		_, err := out.WriteString(escape(string(part)))
		return err
	})
}

// writeEncoded is [scalar] for the content of a string that is in a list or a map.
func writeEncoded(out *bufio.Writer, content io.Reader) error {
	return eachText(content, func(text string) error {
		quoted, _ := bus.Encode(text) // Text always encodes.
		_, err := out.WriteString(Clean(string(quoted[1 : len(quoted)-1])))
		return err
	})
}

// writeLines writes a text with a margin before each line but the first.
// A line feed at the text's end starts a last, empty line only with emptyLast.
func writeLines(out *bufio.Writer, content io.Reader, margin string, emptyLast bool) error {
	var held string
	return eachText(content, func(text string) error {
		text = held + Clean(text)
		ready := text
		if !emptyLast {
			ready = strings.TrimSuffix(text, "\n")
		}
		held = text[len(ready):]
		_, err := out.WriteString(strings.ReplaceAll(ready, "\n", "\n"+margin))
		return err
	})
}
