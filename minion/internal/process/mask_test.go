package process

import (
	"slices"
	"testing"
)

func TestSecretsAreMaskedHoweverTheOutputIsCut(t *testing.T) {
	const text, want = `aab abc "a\"b" ab a`, `a[secret] [secret] "[secret]" [secret] a`
	for size := 1; size <= len(text); size++ {
		m := newMask([]string{"ab", "abc\n", `a"b`})
		var got []byte
		for piece := range slices.Chunk([]byte(text), size) {
			got = append(got, m.apply(piece, false)...)
		}
		got = append(got, m.apply(nil, true)...)
		if string(got) != want {
			t.Errorf("in writes of %d it gives %s", size, got)
		}
	}
}
