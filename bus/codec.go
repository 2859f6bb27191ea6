package bus

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"unicode/utf8"
)

// Version is the format of the messages that this release writes. A later
// release adds fields freely, and raises the version only for a message that
// an older reader would get wrong.
const Version = 1

// ErrVersion means that a message is in a format that this release cannot read.
var ErrVersion = errors.New("unknown format version")

// Versioned is part of every message between a master and a minion.
type Versioned struct {
	V int `json:"v"`
}

// Current marks a message as being of this release's format.
func Current() Versioned { return Versioned{Version} }

func (v Versioned) version() int { return v.V }

// Encode returns v as compact JSON. Markup is not escaped, so that a value is
// no longer when it is passed on than when its size was checked.
func Encode(v any) ([]byte, error) {
	var out bytes.Buffer
	enc := json.NewEncoder(&out)
	enc.SetEscapeHTML(false)
	err := enc.Encode(v)
	return bytes.TrimSuffix(out.Bytes(), []byte{'\n'}), err
}

// Decode reads JSON into v, keeping users' numbers exactly as written. For a
// [Versioned] message of an unknown version it fills in what it can, and
// returns [ErrVersion].
func Decode(data []byte, v any) error {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	err := dec.Decode(v)
	if m, ok := v.(interface{ version() int }); ok && (m.version() > Version || err == nil && m.version() < 1) {
		return fmt.Errorf("%w %d: this release reads up to %d; upgrade it", ErrVersion, m.version(), Version)
	}
	return err
}

// Tame makes a value from a minion safe to embed in other JSON and to walk:
// valid, UTF-8, and nested at most 64 deep. What is not becomes a string.
func Tame(value []byte) json.RawMessage {
	if len(value) == 0 {
		return json.RawMessage("null")
	}
	if !utf8.Valid(value) {
		value = bytes.ToValidUTF8(value, []byte("?"))
	}
	if depth(value) <= 64 && json.Valid(value) {
		return value
	}
	text, _ := Encode(fmt.Sprintf("malformed value from the minion, starting %.200q", value)) // A string always encodes.
	return text
}

func depth(value []byte) (deepest int) {
	level, inString := 0, false
	for i := 0; i < len(value); i++ {
		switch c := value[i]; {
		case c == '"':
			inString = !inString
		case c == '\\':
			i++
		case inString:
		case c == '[' || c == '{':
			level++
			deepest = max(deepest, level)
		case c == ']' || c == '}':
			level--
		}
	}
	return deepest
}

// Release names this build: the module's version, or "devel" if Go recorded none.
func Release() string {
	const module = "github.com/brine/brine"
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append([]*debug.Module{&info.Main}, info.Deps...) {
			if m.Path == module && m.Version != "" && m.Version != "(devel)" {
				return m.Version
			}
		}
	}
	return "devel"
}
