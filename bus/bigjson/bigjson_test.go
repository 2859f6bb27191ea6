package bigjson

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/brine/brine/bus"
)

func FuzzCheckerAgreesWithTame(f *testing.F) {
	for _, seed := range []string{
		``, ` 1 `, `1 2`, `-1.5e+3`, `01`, `tru`, `[]`, `[}`, `[1,]`, `{"a":1,}`, `{"a"}`,
		`{1:2}`, `1,2`, `]`, `"a""b"`,
		`{"a":[null,{"b":"é\u00e9\n"}],"c":{}}`, `"\x"`, `"\u00g0"`, `"a`, "\"\n\"", "\"\xff\"", "\"\xc3\"",
		strings.Repeat("[", 64) + strings.Repeat("]", 64), strings.Repeat("[", 65) + strings.Repeat("]", 65),
	} {
		f.Add([]byte(seed), uint8(0))
	}
	f.Fuzz(func(t *testing.T, data []byte, size uint8) {
		var c Checker
		for part := range slices.Chunk(data, int(size)+1) {
			_, _ = c.Write(part)
		}
		got := c.Tame()
		want := bytes.Equal(bus.Tame(data), data)
		if got != want && (got || len(data) <= maxWord) {
			t.Errorf("%q is tame: %t", data, got)
		}
	})
}

func TestLongStringsAreFoundButNotKeys(t *testing.T) {
	long := strings.Repeat("x", LongText)
	data := `{"k` + long + `":["short","v` + long + `"]}`
	var c Checker
	_, _ = c.Write([]byte(data[:100]))
	_, _ = c.Write([]byte(data[100:]))
	if !c.Tame() || len(c.Long) != 1 || data[c.Long[0].From:c.Long[0].To] != "v"+long {
		t.Errorf("found %v", c.Long)
	}
}

func FuzzTextInPartsEncodesAlike(f *testing.F) {
	f.Add("a\x00<é😀\u2028\"\xff\xf0\x9f\x80\x80\x80\x80\x80\x80", uint8(0))
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		var got bytes.Buffer
		err := writeText(&got, text, int(size)+1)
		want, _ := bus.Encode(text)
		if err != nil || !bytes.Equal(got.Bytes(), want) {
			t.Errorf("got %s and %v, want %s", &got, err, want)
		}
	})
}

func FuzzTextInPartsDecodesAlike(f *testing.F) {
	f.Add(`a\\u0041\ud83d\ude00é😀\ud83d\ud83d\uDE00\n\u0000 and some more to read`, uint8(0))
	f.Fuzz(func(t *testing.T, content string, size uint8) {
		var want, got string
		if json.Unmarshal([]byte(`"`+content+`"`), &want) != nil {
			return
		}
		err := split(strings.NewReader(content), int(size)+1, func(part []byte) error {
			text, err := Unquote(part)
			got += text
			return err
		})
		if err != nil || got != want {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	})
}
