package bus

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"unicode/utf8"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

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

// The codec is the second version of Go's JSON, which is several times as fast, set to behave as the first.
// The first release has used that, and some digests are of its bytes. The one difference is in a Go string that is
// not UTF-8: the first wrote U+FFFD as an escape there.
var (
	encoding = jsonv2.JoinOptions(
		jsonv1.DefaultOptionsV1(),
		jsontext.EscapeForHTML(false),
		jsonv2.WithMarshalers(jsonv2.JoinMarshalers(jsonv2.MarshalToFunc(writeNumber), jsonv2.MarshalToFunc(writeRaw))),
	)
	unescaped = jsontext.EscapeForJS(false)
	decoding  = jsonv2.JoinOptions(
		jsonv1.DefaultOptionsV1(),
		jsonv2.WithUnmarshalers(jsonv2.UnmarshalFromFunc(readNumber)),
	)
	// plainDecoding is for what holds no `any`. It stops at the first fault, which spares it a pass.
	plainDecoding = jsonv2.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv1.ReportErrorsWithLegacySemantics(false))
)

func writeNumber(to *jsontext.Encoder, number json.Number) error {
	return jsonv2.MarshalEncode(to, jsonv1.Number(number))
}

// writeRaw leaves U+2028 and U+2029 as they are, where an escape would be twice as long.
func writeRaw(to *jsontext.Encoder, raw *json.RawMessage) error {
	return jsonv2.MarshalEncode(to, (*jsontext.Value)(raw), unescaped)
}

func readNumber(from *jsontext.Decoder, value *any) error {
	if from.PeekKind() != '0' {
		return errors.ErrUnsupported // So it is read as usual.
	}
	digits, err := from.ReadValue()
	*value = json.Number(digits)
	return err
}

// Encode returns v as compact JSON. Markup is not escaped, so that a value is
// no longer when it is passed on than when its size was checked.
func Encode(v any) (data []byte, err error) {
	err = encode(v, func(lent []byte) error {
		data = bytes.Clone(lent)
		return nil
	})
	return data, err
}

// buffers are lent by [encode]. The collector empties the pool, so no large one stays for long.
var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// encode lends the JSON to use, which spares a copy.
func encode(v any, use func([]byte) error) error {
	buffer := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(buffer)
	buffer.Reset()
	if err := jsonv2.MarshalWrite(buffer, v, encoding); err != nil {
		return err
	}
	if c, ok := v.(carrier); ok && c.piece() != nil && len(c.piece().Data) > 0 {
		return use(transfer.Join(buffer.Bytes(), c.piece().Data))
	}
	return use(buffer.Bytes())
}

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
	case *Report, *Event, *returnedData, *EventsReply: // These come by the thousand, or are large.
		err = jsonv2.Unmarshal(data, v, plainDecoding)
	default:
		err = jsonv2.Unmarshal(data, v, decoding)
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
	isShallow := value[0] == '"' || depth(value) <= 64
	if isShallow && jsontext.Value(value).IsValid(decoding) {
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
