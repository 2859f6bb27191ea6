// Package jinja renders templates, by the library gonja.
//
// A template can reach nothing but its values. Where gonja would silently give another result than Jinja, this
// package corrects it or makes it an error.
package jinja

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/nikolalohinski/gonja/v2/builtins"
	"github.com/nikolalohinski/gonja/v2/config"
	"github.com/nikolalohinski/gonja/v2/exec"
	"github.com/nikolalohinski/gonja/v2/loaders"

	"github.com/brine/brine/bus"
)

// maxOutput is the most that a template may come to.
const maxOutput = 16 << 20

// A Template is a text with all that it sees.
type Template struct {
	Text string `json:"text"`
	// TrimBlocks and LStripBlocks are Jinja's options of those names.
	TrimBlocks   bool `json:"trim_blocks,omitempty"`
	LStripBlocks bool `json:"lstrip_blocks,omitempty"`
	// Values is a map of its names, but for secrets.
	Values  json.RawMessage   `json:"values"`
	Secrets map[string]string `json:"secrets,omitempty"`
}

// render is unbounded in time and memory. Its error is a *fault.
func (t Template) render() (content []byte, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = faultOfPanic(cause)
		}
	}()
	settings := config.New()
	settings.StrictUndefined = true
	settings.KeepTrailingNewline = true
	settings.TrimBlocks = t.TrimBlocks
	settings.LeftStripBlocks = t.LStripBlocks
	parsed, err := exec.NewTemplate(ownName, settings, onlyLoader(t.Text), environment())
	if err != nil {
		return nil, faultOfParsing(t.Text, settings, err)
	}
	tighten(parsed.Root())
	names, err := t.names()
	if err != nil {
		return nil, err
	}
	var out boundedBuffer
	err = parsed.Execute(&out, exec.NewContext(names))
	if err != nil {
		return nil, faultOfRendering(err)
	}
	return out.content.Bytes(), nil
}

func (t Template) names() (map[string]any, error) {
	names := map[string]any{}
	if err := bus.Decode(t.Values, &names); err != nil {
		return nil, err
	}
	secrets := map[string]any{}
	for name, value := range t.Secrets {
		secrets[name] = value
	}
	names["secrets"] = secrets
	names["none"] = nil
	withPlainNumbers(names)
	return names, nil
}

// withPlainNumbers keeps whole numbers whole. One that is too large for that stays text, with all its digits.
func withPlainNumbers(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key, item := range value {
			value[key] = withPlainNumbers(item)
		}
	case []any:
		for i, item := range value {
			value[i] = withPlainNumbers(item)
		}
	case json.Number:
		if whole, err := value.Int64(); err == nil {
			return int(whole)
		}
		if fraction, err := value.Float64(); err == nil && strings.ContainsAny(value.String(), ".eE") {
			return fraction
		}
		return value.String()
	}
	return value
}

func environment() *exec.Environment {
	return &exec.Environment{
		Context:           ownFunctions(),
		Filters:           ownFilters(),
		Tests:             builtins.Tests,
		ControlStructures: ownStatements(),
		Methods:           ownMethods(),
	}
}

const ownName = "template"

var errNoFiles = errors.New("a template can read no other file; put the text in this one")

// An onlyLoader has one template's text, and no file.
type onlyLoader string

func (l onlyLoader) Read(name string) (io.Reader, error) {
	if name != ownName {
		return nil, errNoFiles
	}
	return strings.NewReader(string(l)), nil
}

func (onlyLoader) Resolve(string) (string, error)         { return "", errNoFiles }
func (onlyLoader) Inherit(string) (loaders.Loader, error) { return nil, errNoFiles }

type boundedBuffer struct{ content bytes.Buffer }

func (b *boundedBuffer) Write(data []byte) (int, error) {
	if b.content.Len()+len(data) > maxOutput {
		return 0, fmt.Errorf("it comes to more than %d MiB; check its loops", maxOutput>>20)
	}
	return b.content.Write(data)
}
