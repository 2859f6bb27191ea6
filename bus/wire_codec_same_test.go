package bus

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"testing"
)

// firstEncode and firstDecode are the codec of the first release.
func firstEncode(v any) ([]byte, error) {
	var out bytes.Buffer
	enc := json.NewEncoder(&out)
	enc.SetEscapeHTML(false)
	err := enc.Encode(v)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), err
}

func firstDecode(data []byte, v any) error {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	return dec.Decode(v)
}

// Digests of specs are stored, so the same value must give the same bytes in every release.
func FuzzCodecIsThatOfTheFirstRelease(f *testing.F) {
	f.Add(`{"b": [1.50, -0, 1e400, 12345678901234567890, null], "a": "<\u2028\ud800\u0000\b é>", "a": {"": true}}`)
	f.Add(`{"v": 1, "KIND": "dispatch", "jid": "1", "data": "AA==", "dispatch": {"fun": "cmd.run", "start_by": 5,
		"arg": [1.0, {"z": 2, "y": []}], "kwarg": {}, "tgt": ["a", "b"], "deadline": "1m", "env": null}}`)
	f.Add(`{"tgt": "*", "fun": "x", "batch": "10%", "canary": [1, "5%"], "metadata": {"n": 1E2}, "priority": -3}`)
	f.Add("{\"v\": 1, \"data\": [\"<\u2028\xff\"], \"jid\": \"\u2029\"}")
	f.Fuzz(func(t *testing.T, text string) {
		if !json.Valid([]byte(text)) {
			return
		}
		kinds := []any{new(any), new(json.RawMessage), new(Report), new(Order), new(PlanRequest), new(FlowRequest)}
		for _, kind := range kinds {
			got := reflect.New(reflect.TypeOf(kind).Elem()).Interface()
			if firstDecode([]byte(text), kind) != nil {
				continue
			}
			if err := Decode([]byte(text), got); err != nil && !errors.Is(err, ErrVersion) {
				t.Fatalf("%T: %v", got, err)
			}
			want, wantErr := firstEncode(kind)
			encoded, err := Encode(got)
			if !reflect.DeepEqual(got, kind) || (err == nil) != (wantErr == nil) || !bytes.Equal(encoded, want) {
				t.Errorf("%T: it gives %s, %v, and not %s, %v", got, encoded, err, want, wantErr)
			}
		}
	})
}
