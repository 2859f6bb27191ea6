package bus

import "testing"

func TestReturnsAreAlikeHoweverTheirCharactersAreEscaped(t *testing.T) {
	likeness := func(value string) [32]byte {
		var m MinionRecord
		if err := Decode([]byte(`{"return": `+value+`}`), &m); err != nil {
			t.Fatal(err)
		}
		return m.Likeness()
	}
	if likeness(`"caf\ufffd"`) != likeness("\"caf\ufffd\"") {
		t.Error("a released minion's output that is not UTF-8 differs from a new minion's")
	}
	if likeness(`"caf\ufffd"`) == likeness(`"caf\u00e9"`) {
		t.Error("different outputs are alike")
	}
}
