package bigjson

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"unicode/utf8"

	"github.com/brine/brine/bus"
)

const (
	partSize = 32 << 10
	// longestCharacter is a pair of surrogates.
	longestCharacter = len(`\ud83d\ude00`)
)

// WriteText writes a text as a JSON string, just as bus.Encode would.
func WriteText(w io.Writer, text string) error { return writeText(w, text, partSize) }

func writeText(w io.Writer, text string, size int) error {
	out := bufio.NewWriter(w) // It keeps its first error for Flush.
	_ = out.WriteByte('"')
	for text != "" {
		end := min(size, len(text))
		for end < min(size+utf8.UTFMax, len(text)) && !utf8.RuneStart(text[end]) {
			end++
		}
		quoted, _ := bus.Encode(text[:end]) // Text always encodes.
		if _, err := out.Write(quoted[1 : len(quoted)-1]); err != nil {
			return err
		}
		text = text[end:]
	}
	_ = out.WriteByte('"')
	return out.Flush()
}

// Split passes on the content of a valid JSON string in parts that end between characters. Each part is only lent.
func Split(content io.Reader, each func(part []byte) error) error {
	return split(content, partSize, each)
}

func split(content io.Reader, size int, each func(part []byte) error) error {
	in := bufio.NewReaderSize(content, size+longestCharacter)
	for {
		ahead, err := in.Peek(size + longestCharacter)
		if errors.Is(err, io.EOF) {
			return each(ahead)
		}
		if err != nil {
			return err
		}
		end := 0
		for end < size {
			end += characterLength(ahead[end:])
		}
		if err := each(ahead[:end]); err != nil {
			return err
		}
		_, _ = in.Discard(end) // It has them.
	}
}

// characterLength is that of the first character, in at least longestCharacter bytes of a string's content.
func characterLength(content []byte) int {
	const escape = len(`\u0000`)
	switch {
	case content[0] != '\\':
		_, length := utf8.DecodeRune(content)
		return length
	case content[1] != 'u':
		return len(`\n`)
	case isSurrogate(content, "89abAB") && isSurrogate(content[escape:], "cdefCDEF"):
		return longestCharacter
	default:
		return escape
	}
}

// isSurrogate reports whether some content starts with \ud and one of the digits.
func isSurrogate(content []byte, digits string) bool {
	escaped := bytes.HasPrefix(content, []byte(`\ud`)) || bytes.HasPrefix(content, []byte(`\uD`))
	return escaped && bytes.ContainsAny(content[3:4], digits)
}

// Unquote returns the text of a part from [Split].
func Unquote(part []byte) (text string, err error) {
	err = json.Unmarshal(bytes.Join([][]byte{{'"'}, part, {'"'}}, nil), &text)
	return text, err
}
