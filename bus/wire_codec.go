package bus

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"unicode/utf8"

	"github.com/brine/brine/batch/compat"
	"github.com/brine/brine/bus/transfer"
)

// Version is the format of the messages that this release writes. A later
// release adds fields freely, and raises the version only for a message that
// an older reader would get wrong.
//
// A dispatch that only a minion at some level can make has this version plus that level.
// So an older minion fails the call unrun, and says to upgrade it.
const Version = 1

// ErrVersion means that a message is in a format that this release cannot read.
var ErrVersion = errors.New("unknown format version")

// Versioned is part of every message between a master and a minion.
type Versioned struct {
	V int `json:"v"`
}

// Current marks a message as one that every release reads.
func Current() Versioned { return Versioned{Version} }

func (v Versioned) version() int { return v.V }

// A carrier is a message that may have a piece of a transfer, whose data follows its JSON.
type carrier interface{ piece() *transfer.Piece }

func (o Order) piece() *transfer.Piece        { return o.Piece }
func (r Report) piece() *transfer.Piece       { return r.Piece }
func (r PutRequest) piece() *transfer.Piece   { return r.Piece }
func (r CollectReply) piece() *transfer.Piece { return r.Piece }
func (r GetReply) piece() *transfer.Piece     { return r.Piece }
func (r FieldReply) piece() *transfer.Piece   { return r.Piece }

// Encode returns v as compact JSON. Markup is not escaped, so that a value is
// no longer when it is passed on than when its size was checked.
func Encode(v any) (data []byte, err error) {
	err = encode(v, func(lent []byte) error {
		data = bytes.Clone(lent)
		return nil
	})
	return data, err
}

// encode lends the JSON to use, which spares a copy.
func encode(v any, use func([]byte) error) error {
	if c, ok := v.(carrier); ok && c.piece() != nil && len(c.piece().Data) > 0 {
		useWhole := use
		use = func(text []byte) error { return useWhole(transfer.Join(text, c.piece().Data)) }
	}
	enc := json.NewEncoder(lender(use))
	enc.SetEscapeHTML(false)
	return enc.Encode(v)
}

// A lender relies on an Encoder making one write of each value.
type lender func([]byte) error

func (use lender) Write(line []byte) (int, error) { return len(line), use(line[:len(line)-1]) }

// Decode reads JSON into v, keeping users' numbers exactly as written. For a
// [Versioned] message of an unknown version it fills in what it can, and
// returns [ErrVersion].
func Decode(data []byte, v any) error {
	var err error
	var raw []byte
	c, isCarrier := v.(carrier)
	if isCarrier {
		data, raw = transfer.Split(data)
	}
	switch v.(type) {
	case *Report, *Event, *returnedData: // These hold no `any`, and come by the thousand.
		err = json.Unmarshal(data, v)
	default:
		dec := json.NewDecoder(bytes.NewReader(data))
		dec.UseNumber()
		err = dec.Decode(v)
	}
	if isCarrier && c.piece() != nil {
		c.piece().Data = raw
	}
	latest := Version + compat.Level()
	if m, ok := v.(interface{ version() int }); ok && (m.version() > latest || err == nil && m.version() < 1) {
		return fmt.Errorf("%w %d: this release reads up to %d; upgrade it", ErrVersion, m.version(), latest)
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
	// A string always encodes.
	text, _ := Encode(fmt.Sprintf("malformed value from the minion, starting %.200q", value))
	return text
}

func depth(value []byte) (deepest int) {
	level := 0
	inString := false
	for i := 0; i < len(value); i++ {
		switch c := value[i]; {
		case c == '"':
			inString = !inString
		case c == '\\':
			i++
		case inString: // A bracket here is only text.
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
