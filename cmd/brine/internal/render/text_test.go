package render

import (
	"strings"
	"testing"

	"github.com/brine/brine/batch"
)

func TestCleanKeepsOnlyLineFeedsAndTabs(t *testing.T) {
	expectText(t, Clean("a\tb\r\nZürich\n"), "a\tb\nZürich\n")
	expectText(t, Clean("\x1b]0;title\a\b\r\u2066"), `\u001b]0;title\u0007\u0008\u000d\u2066`)
	expectText(t, Clean("a\x9bb"), "a\ufffdb")
	expectText(t, oneLine("a\tb\nc"), `a b\nc`)
}

func TestLongTextIsCutByCharacters(t *testing.T) {
	expectText(t, Shorten("Zürich", 6), "Zürich")
	expectText(t, Shorten("Zürich", 3), "Zü…")
	expectText(t, Shorten("Zürich", -1), "…")
	expectText(t, Names([]string{"a", "b"}, 2), "a b")
	expectText(t, Names([]string{"a", "b", "c"}, 2), "a b and 1 more")
}

func TestACellCannotBreakItsTable(t *testing.T) {
	var got strings.Builder
	must(t, Table(&got, [][]string{{"ID", "NOTE", "UP"}, {"web1", "a\tb\nc", ""}}))
	expectText(t, got.String(), "ID    NOTE    UP\nweb1  a b\\nc\n")
}

func TestCommandIsOneLine(t *testing.T) {
	single := parse[batch.Spec](t, `{fun: f, arg: ["a\nb", "", 7], kwarg: {k: v}}`)
	expectText(t, Command(single), `f 'a\nb' '' 7 {"k":"v"}`)
	expectText(t, Command(parse[batch.Spec](t, "calls: [{name: drain, fun: f}, {fun: g}]")), "drain, g")
}
