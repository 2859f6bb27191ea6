package document

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"
)

type sample struct {
	ID     string         `json:"id"`
	Port   int            `json:"port"`
	Accept bool           `json:"auto_accept"`
	Hosts  []string       `json:"hosts"`
	Grains map[string]any `json:"grains"`
}

func inUTF16(order binary.AppendByteOrder, text string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		out = order.AppendUint16(out, unit)
	}
	return string(out)
}

func TestEverySpellingReadsTheSame(t *testing.T) {
	const text = "id: 007\nport: 4555\nauto_accept: yes\nhosts: a\ngrains:\n  site: Zürich 😀\n  release: 22.10\n" +
		"  cpus: 4\n  none:\n  script: |\n    a\n    b\n"
	want := sample{"007", 4555, true, []string{"a"}, map[string]any{
		"site": "Zürich 😀", "release": "22.10", "cpus": json.Number("4"), "none": nil, "script": "a\nb\n",
	}}
	for name, data := range map[string]string{
		"plain":            text,
		"CRLF":             strings.ReplaceAll(text, "\n", "\r\n"),
		"BOM":              "\ufeff" + text,
		"document markers": "---\n" + text + "---\n",
		"UTF-16LE":         inUTF16(binary.LittleEndian, "\ufeff"+text),
		"UTF-16BE":         inUTF16(binary.BigEndian, "\ufeff"+text),
		"merge":            "<<: {port: 1, hosts: [a]}\n" + strings.Replace(text, "hosts: a\n", "", 1),
		"JSON": "{\n\t" + `"id": "007", "port": 4555, "auto_accept": true, "hosts": ["a"], "grains": {` +
			`"site": "Z\u00fcrich \ud83d\ude00", "release": "22.10", "cpus": 4, "none": null, "script": "a\nb\n"}}`,
	} {
		var got sample
		if err := Decode("f", []byte(data), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestFaultsNameTheirLine(t *testing.T) {
	bomb := "grains:\n  a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("  a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 8))
	}
	for data, want := range map[string]string{
		"id: a\nprot: 1\nauto-accept: true": `f:2: unknown key "prot"; the nearest known key is "port"` + "\n" +
			`f:3: unknown key "auto-accept"; the nearest known key is "auto_accept"`,

		"{\"id\": \"a\",\n\"Port\": 1}":       `f:2: unknown key "Port"; the nearest known key is "port"`,
		"id: a\nport:\u00a01\nhosts: a":       "line 2 has a no-break space",
		"```yaml\nid: a":                      "line 1: ``` is neither",
		"id: a\nid: b":                        `f:2: key "id" is already set on line 1`,
		"port: many":                          `f:1: port: want a whole number, not "many"`,
		"auto_accept: maybe":                  "f:1: auto_accept: want true or false",
		"id: [a]":                             "f:1: id: want a single value, not a list",
		"- a":                                 "f:1: want `key: value` pairs, not a list",
		"id: a\n---\nid: b":                   "a second document",
		"id: a\nhosts: Z\xfcrich":             "line 2 is neither UTF-8 nor UTF-16",
		inUTF16(binary.LittleEndian, "id: a"): "line 1 has a zero byte, as UTF-16 without a byte order mark does",
		"grains:\n\tos: x":                    "line 2",
		"grains: &a {self: *a}":               "nested more than 32 deep",
		`{"grains":{"a":` + deep(40) + `}}`:   "nested more than 32 deep",
		bomb:                                  "expands to more than",
		"id: " + strings.Repeat("x", 5<<20):   "larger than 4 MiB",
	} {
		if err := Decode("f", []byte(data), new(sample)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", data, err, want)
		}
	}
}

func deep(n int) string { return strings.Repeat("[", n) + strings.Repeat("]", n) }

func TestWordsMeanWhatTheySay(t *testing.T) {
	for word, want := range map[string]string{
		"1": `1`, "-5": `-5`, "1.5": `1.5`, "1.0": `1.0`, "12345678901234567890": `12345678901234567890`,
		"true": `true`, "False": `false`, "None": `null`, "null": `null`,
		"[1, two, 007]": `[1,"two","007"]`, "{a: 1}": `{"a":1}`, `"123"`: `"123"`, `'a b'`: `"a b"`, "[]": `[]`,
		"12:30": `"12:30"`, "007": `"007"`, "1.10": `"1.10"`, "no": `"no"`, "1e3": `"1e3"`, "0x10": `"0x10"`,
		"": `""`, "~": `"~"`, "a: b": `"a: b"`, "[a": `"[a"`, "[a] [b]": `"[a] [b]"`, " 1": `" 1"`, "-0": `"-0"`,
	} {
		if got, err := json.Marshal(Word(word)); err != nil || string(got) != want {
			t.Errorf("Word(%q) = %s, %v; want %s", word, got, err, want)
		}
	}
}

func FuzzDecodeYieldsJSON(f *testing.F) {
	f.Add([]byte("a: &x [1, {b: !!float 1.10}]\n<<: {c: *x}"))
	f.Add([]byte(`{"a": [1e3, null, "x"]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var v any
		if Decode("f", data, &v) != nil {
			return
		}
		if _, err := json.Marshal(v); err != nil {
			t.Fatal(err)
		}
	})
}
