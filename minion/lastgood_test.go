package minion

import (
	"errors"
	"strings"
	"testing"
)

func TestFaultyFileNamesAMasterOnlyAsAWholeWordOutsideComments(t *testing.T) {
	for _, c := range []struct {
		text, address string
		want          bool
	}{
		{"mastr: brine.example.com", "brine.example.com:4555", true},
		{"master:Brine.example.com:4555\r\n", "brine.example.com:4555", true},
		{"master: [a, b:7 # two", "b:7", true},
		{"master: ['[::1]:7'", "[::1]:7", true},
		{"\xff\xfem\x00:\x00 \x00a\x00", "a:4555", true},
		{"# old\rmaster: a\r", "a:4555", true},
		{"master: a", "a:7", false},
		{"master: a:7", "a:4555", false},
		{"master: a:77", "a:7", false},
		{"master: 10.0.0.12", "10.0.0.1:4555", false},
		{"master: new.brine", "brine:4555", false},
		{"master: new\ngrains: /etc/brine/grains.yaml", "brine:4555", false},
		{"master: new", "master:4555", false},
		{"master: new # was old", "old:4555", false},
		{"\ufeff#master: old", "old:4555", false},
		{"\xff\xfe#\x00 \x00a\x00", "a:4555", false},
	} {
		if got := namesMaster(withoutComments([]byte(c.text)), c.address); got != c.want {
			t.Errorf("%q names %s: %t, want %t", c.text, c.address, got, c.want)
		}
	}
}

func TestFaultQuotesOnlyKeys(t *testing.T) {
	fault := errors.New(`f:1: unknown key "mastr"` + "\n" + `f:2: unknown key "token:SECRET\"2"`)
	if got, want := describeFault(fault), `f:1: unknown key "mastr"; f:2: unknown key "..."`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzCommentNamesNoMaster(f *testing.F) {
	f.Add("master: a", "a:4555")
	f.Add("\xff(", "[:")
	f.Fuzz(func(t *testing.T, line, address string) {
		comment := "#" + strings.NewReplacer("\r", "", "\n", "").Replace(line)
		text := withoutComments([]byte(comment))
		if namesMaster(text, address) != namesMaster("\n", address) || namesOtherCA(text, "") {
			t.Errorf("%q is left of %q", text, comment)
		}
	})
}
