package saltapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/orchestrator/internal/web/httpauth"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const maxParts = 100

// A part is one JSON object of a request, which Salt calls a lowstate chunk.
type part json.RawMessage

func (p part) decode(v any) error {
	if err := document.Decode("request", p, v); err != nil {
		text := strings.ReplaceAll(err.Error(), "unknown key", "Brine does not support the key")
		return httpauth.Invalid(errors.New(text))
	}
	return nil
}

// readParts returns the one or more parts of a JSON list, a JSON object or a form.
func readParts(r *http.Request) ([]part, error) {
	body, err := httpauth.Body(r)
	if err != nil {
		return nil, err
	}
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff")))
	var list []json.RawMessage
	kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	switch {
	case !utf8.Valid(body):
		err = errNotUTF8
	case strings.Contains(kind, "yaml") || strings.HasPrefix(kind, "multipart/"):
		return nil, unsupported("a body of type "+kind, "send JSON or a URL-encoded form")
	case bytes.HasPrefix(body, []byte("[")): // Even as a form, which is what curl calls any data.
		err = json.Unmarshal(body, &list)
	case bytes.HasPrefix(body, []byte("{")) || kind == "application/json":
		list = make([]json.RawMessage, 1)
		err = json.Unmarshal(body, &list[0])
	case len(body) > 0:
		list = make([]json.RawMessage, 1)
		list[0], err = readForm(string(body))
	}
	if err == nil && (len(list) == 0 || len(list) > maxParts) {
		err = fmt.Errorf("it has %d commands", len(list))
	}
	if err != nil {
		return nil, httpauth.Invalid(fmt.Errorf("the body cannot be read: %w; "+
			"send a form, a JSON object, or a list of up to %d", err, maxParts))
	}
	parts := make([]part, len(list))
	for i, raw := range list {
		parts[i] = part(raw)
	}
	return parts, nil
}

// errNotUTF8 is for bytes that JSON would replace, so that another command would run than was sent.
var errNotUTF8 = errors.New("it is not UTF-8")

// readForm makes a list of a key that repeats. A form has only text, so a map is written in JSON.
func readForm(body string) (json.RawMessage, error) {
	form, err := url.ParseQuery(body)
	fields := map[string]any{}
	for key, values := range form {
		switch {
		case !utf8.ValidString(strings.Join(values, " ")):
			err = errNotUTF8
		case len(values) > 1:
			fields[key] = values
		case key == "kwarg" || key == "metadata" || key == "executor_opts":
			fields[key] = document.Word(values[0])
		default:
			fields[key] = values[0]
		}
	}
	return wire.Encode(fields), err
}
