// Package bigjson handles JSON that is too large to hold, a part at a time.
// The standard decoder cannot, since it holds each string whole.
package bigjson

import (
	"bytes"
	"encoding/json"
	"strings"
	"unicode/utf8"
)

const (
	maxDepth = 64
	// maxWord bounds a number.
	maxWord = 4 << 10
	// LongText is the length, as JSON, from which a string counts as long.
	LongText = 64 << 10
)

// A Span is where the content of a string is, between its quotes.
type Span struct{ From, To int64 }

// A Checker is written one value, and finds out whether bus.Tame would leave that as it is.
// The zero value is ready.
type Checker struct {
	// Long are the long strings, other than keys.
	Long []Span
	// Size is how much has been written.
	Size int64

	wants  wanted
	nests  []byte // The closing bracket of each open list and map.
	word   []byte // A number or a literal, so far.
	failed bool

	inText  bool
	from    int64
	partial []byte // An escape or a character of several bytes, so far.
}

type wanted int

const (
	value wanted = iota
	valueOrClose
	key
	keyOrClose
	colon
	commaOrClose
)

// Write never fails.
func (c *Checker) Write(data []byte) (int, error) {
	for i := 0; i < len(data) && !c.failed; i++ {
		b := data[i]
		switch {
		case !c.inText:
			c.structure(b, c.Size+int64(i))
		case len(c.partial) > 0 || b == '\\' || b >= utf8.RuneSelf:
			c.sequence(b)
		case b == '"':
			c.endText(c.Size + int64(i))
		case b < ' ':
			c.failed = true
		}
	}
	c.Size += int64(len(data))
	return len(data), nil
}

// Tame reports whether all that was written is one tame value. It says no to a number of thousands of digits too.
func (c *Checker) Tame() bool {
	c.endWord()
	return !c.failed && !c.inText && c.wants == commaOrClose && len(c.nests) == 0
}

func (c *Checker) require(holds bool) { c.failed = c.failed || !holds }

func (c *Checker) wantsValue() bool { return c.wants == value || c.wants == valueOrClose }

func (c *Checker) wantsKey() bool { return c.wants == key || c.wants == keyOrClose }

// structure takes a byte that is in no string.
func (c *Checker) structure(b byte, at int64) {
	if strings.IndexByte("\"[]{}:, \t\r\n", b) < 0 {
		c.word = append(c.word, b)
		c.require(len(c.word) <= maxWord)
		return
	}
	c.endWord()
	switch b {
	case '"':
		c.require(c.wantsValue() || c.wantsKey())
		c.inText = true
		c.from = at + 1
	case '[':
		c.open(']', valueOrClose)
	case '{':
		c.open('}', keyOrClose)
	case ']', '}':
		c.require(c.wants == commaOrClose || c.wants == valueOrClose || c.wants == keyOrClose)
		c.require(c.isIn(b))
		c.nests = bytes.TrimSuffix(c.nests, []byte{b})
		c.wants = commaOrClose
	case ':':
		c.require(c.wants == colon)
		c.wants = value
	case ',':
		c.require(c.wants == commaOrClose && len(c.nests) > 0)
		c.wants = value
		if c.isIn('}') {
			c.wants = key
		}
	}
}

func (c *Checker) isIn(closer byte) bool { return bytes.HasSuffix(c.nests, []byte{closer}) }

func (c *Checker) open(closer byte, next wanted) {
	c.require(c.wantsValue() && len(c.nests) < maxDepth)
	c.nests = append(c.nests, closer)
	c.wants = next
}

func (c *Checker) endWord() {
	if len(c.word) > 0 {
		c.require(c.wantsValue() && json.Valid(c.word))
		c.word = c.word[:0]
		c.wants = commaOrClose
	}
}

func (c *Checker) endText(at int64) {
	c.inText = false
	if c.wantsKey() {
		c.wants = colon
		return
	}
	c.wants = commaOrClose
	if at-c.from >= LongText {
		c.Long = append(c.Long, Span{c.from, at})
	}
}

// sequence takes a byte of an escape, or of a character of several bytes.
func (c *Checker) sequence(b byte) {
	c.partial = append(c.partial, b)
	complete := false
	switch {
	case c.partial[0] != '\\':
		complete = utf8.FullRune(c.partial)
		c.require(!complete || utf8.Valid(c.partial))
	case len(c.partial) == 2:
		c.require(strings.IndexByte(`"\/bfnrtu`, b) >= 0)
		complete = b != 'u'
	case len(c.partial) > 2:
		c.require('0' <= b && b <= '9' || 'a' <= b && b <= 'f' || 'A' <= b && b <= 'F')
		complete = len(c.partial) == len(`\u0000`)
	}
	if complete {
		c.partial = c.partial[:0]
	}
}
