package render

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"
	"testing"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

func downloadOf(data []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
}

func TestASpooledReturnIsShownLikeAnyOther(t *testing.T) {
	text := strings.Repeat("\x1b[2J\x00é😀\u202e\u0085\xff\"\r\n\n\r.", 2000)
	breaks := strings.Repeat("\r\n", 20_000)
	var s spool
	defer s.close()
	for i, value := range []any{
		text,
		"odd" + breaks + "\r",
		"\n" + breaks + "\n",
		map[string]any{"out": text + "\n", "list": []any{breaks, 1, text}, text: "short"},
	} {
		whole, _ := bus.Encode(value)
		stubbed, err := s.take(downloadOf(whole))
		if err != nil || !bytes.Contains(stubbed, []byte(stubPrefix())) {
			t.Fatalf("value %d is not spooled: %v", i, err)
		}
		for _, format := range []string{"nested", "json", "txt", "grouped", "record"} {
			show := func(data json.RawMessage) []byte {
				m := &bus.MinionRecord{Outcome: batch.OK, Returned: &bus.Returned{Return: data}}
				m.Late = m.Returned
				record := &bus.Record{Minions: map[string]*bus.MinionRecord{"a": m, "b": m}}
				var out bytes.Buffer
				if err := (results{w: &out, format: format}).all(record, sortedIDs(record)); err != nil {
					t.Fatal(err)
				}
				return out.Bytes()
			}
			var got bytes.Buffer
			err := s.expand(&got, show(stubbed), format)
			if err != nil || !bytes.Equal(got.Bytes(), show(whole)) {
				t.Errorf("value %d differs as %s: %v", i, format, err)
			}
		}
		if plain, isText := decode(whole).(string); isText && s.length(decode(stubbed).(string)) != int64(len(plain)) {
			t.Errorf("value %d has another length", i)
		}
	}
}

func TestASpoolLeavesToMemoryWhatItCannotTake(t *testing.T) {
	var s, homeless spool
	defer s.close()
	if got, err := s.take(downloadOf([]byte(`["open`))); got != nil || err != nil {
		t.Errorf("a malformed return gives %q and %v", got, err)
	}
	t.Setenv("TMPDIR", t.TempDir()+"/missing")
	if got, err := homeless.take(downloadOf([]byte(`1`))); got != nil || err != nil {
		t.Errorf("with no folder, a return gives %q and %v", got, err)
	}
}
