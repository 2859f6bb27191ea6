package document

import (
	"errors"
	"io"
	"testing"
)

func TestFaultListKeepsFaultsInOrder(t *testing.T) {
	var f FaultList
	f.Add(nil)
	f.AddLines("a.", nil)
	f.Check(true, "fine")
	if err := f.Err(); err != nil || len(f) > 0 {
		t.Fatalf("nothing is wrong, yet the list has %d faults: %v", len(f), err)
	}
	f.Check(false, "a: %w", io.EOF)
	f.AddLines("b.", errors.New("x: one\ny: two"))
	f.Addf("c: %d", 3)
	const want = "a: EOF\nb.x: one\nb.y: two\nc: 3"
	if err := f.Err(); len(f) != 4 || !errors.Is(err, io.EOF) || err.Error() != want {
		t.Errorf("got %d faults: %v", len(f), err)
	}
}
