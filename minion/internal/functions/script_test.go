package functions

import (
	"slices"
	"strings"
	"testing"
)

func TestShebangIsSplitAsLinuxDoes(t *testing.T) {
	for line, want := range map[string][]string{
		"#!/bin/sh\necho":              {"/bin/sh"},
		"#! /usr/bin/env  -S node -x ": {"/usr/bin/env", "-S node -x"},
		"#!\n":                         nil,
		"echo hi\n":                    nil,
		"\x7fELF\x00\r\n":              nil,
	} {
		if got, err := readShebang([]byte(line)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %q, %v", line, got, err)
		}
	}
}

func FuzzReadShebang(f *testing.F) {
	f.Add("#!/bin/sh -e\r\n")
	f.Add("#! \t/bin/sh a b\n")
	f.Fuzz(func(t *testing.T, start string) {
		words, _ := readShebang([]byte(start))
		if len(words) > 2 || slices.Contains(words, "") || strings.Contains(strings.Join(words, ""), "\n") {
			t.Errorf("%q gives %q", start, words)
		}
	})
}
