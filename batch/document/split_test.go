package document

import (
	"slices"
	"strings"
	"testing"
)

func TestSplitKeepsEachDocumentsTextAndLine(t *testing.T) {
	const fromWindows = "\ufeff%YAML 1.2\r\n---\r\n\r\n# a\r\na: |\r\n  ---\r\n\r\n"
	text, err := Text([]byte(fromWindows + "--- # b\nb: 1\n...\n---\n# only\n--- {c: 2}"))
	want := []Part{{4, "# a\na: |\n  ---\n"}, {8, "# b\nb: 1\n...\n"}, {13, "{c: 2}\n"}}
	if got := Split(text); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

// An export writes each part to a file of its own, which must give the same part again.
func FuzzSplit(f *testing.F) {
	f.Add("a: 1\n---\n\n b: [\n--- x\n----\n")
	f.Fuzz(func(t *testing.T, text string) {
		for _, part := range Split(text) {
			again := Split(part.Text)
			if !strings.HasPrefix(part.Text, "---") && (len(again) != 1 || again[0].Text != part.Text) {
				t.Errorf("%q gives %+v", part.Text, again)
			}
		}
	})
}
