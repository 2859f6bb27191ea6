// Package wire encodes what the master stores and sends, and makes the refusals that users get.
package wire

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

// Encode encodes a value that is made only of what has been decoded or tamed.
// Such a value always encodes.
func Encode(v any) []byte {
	data, err := bus.Encode(v)
	if err != nil {
		panic(fmt.Sprintf("encode a %T: %v", v, err))
	}
	return data
}

// Refuse returns an error for the API.
func Refuse(code bus.Code, format string, args ...any) error {
	return &bus.Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Invalid returns the refusal of a request that has a fault.
func Invalid(fault error) error { return Refuse(bus.CodeInvalid, "%.4000s", fault.Error()) }

// TooLarge returns the refusal of a request that exceeds [bus.MaxRequest].
func TooLarge() error {
	const text = "the request is larger than %d KiB; shorten the target or the arguments"
	return Refuse(bus.CodeInvalid, text, bus.MaxRequest>>10)
}

var httpStatuses = map[bus.Code]int{
	bus.CodeInvalid:     http.StatusBadRequest,
	bus.CodeForbidden:   http.StatusForbidden,
	bus.CodeNoMatch:     http.StatusNotFound,
	bus.CodeNotFound:    http.StatusNotFound,
	bus.CodeTooLate:     http.StatusConflict,
	bus.CodeUnavailable: http.StatusServiceUnavailable,
	bus.CodePreparing:   http.StatusServiceUnavailable,
	bus.CodeUncertain:   http.StatusGatewayTimeout,
}

// HTTPStatus returns HTTP's number for a code, which generic micro clients expect too.
func HTTPStatus(code bus.Code) int { return cmp.Or(httpStatuses[code], http.StatusInternalServerError) }

// HashSecret returns what is stored in place of a token. A token is random, and long enough to need no slow hash.
func HashSecret(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// CodeOf returns the code of a refusal, and "" for any other error.
func CodeOf(err error) bus.Code {
	if refusal, refused := errors.AsType[*bus.Error](err); refused {
		return refusal.Code
	}
	return ""
}

// ReasonFor returns the reason of a job or a step that an error keeps from starting.
// Unless the error is a refusal with a reason code of its own, the code is otherwise.
func ReasonFor(err error, otherwise batch.ReasonCode) batch.Reason {
	codes := map[bus.Code]batch.ReasonCode{
		bus.CodeForbidden: batch.ReasonForbidden,
		bus.CodeNoMatch:   batch.ReasonNoMatch,
	}
	return batch.Reason{Code: cmp.Or(codes[CodeOf(err)], otherwise), Text: err.Error()}
}

// minionsNamed bounds the minions of a [bus.SomeMinions].
const minionsNamed = 100

// Some returns the first few of some ids, which are in natural order.
func Some(ids []string) bus.SomeMinions {
	if len(ids) == 0 {
		return bus.SomeMinions{}
	}
	return bus.SomeMinions{Minions: ids[:min(len(ids), minionsNamed)], Count: len(ids)}
}

// SortedIDs returns each of some ids once, in natural order.
func SortedIDs(ids []string) []string {
	return slices.Compact(slices.SortedFunc(slices.Values(ids), batch.CompareIDs))
}
