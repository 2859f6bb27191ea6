package dashboard

import (
	"fmt"
	"strings"
	"testing"

	"github.com/brine/brine/bus"
)

func TestOutputsAreSentOnceAndWithinABudget(t *testing.T) {
	var o outputs
	returning := func(value string) *bus.MinionRecord {
		return &bus.MinionRecord{Returned: &bus.Returned{Return: []byte(value)}}
	}
	first := returning(`"hi"`)
	same := returning(`"hi"`)
	number := returning(`0`)
	texts := fmt.Sprint(o.number(first), o.number(same), o.number(number), o.number(number))
	if texts != "[{hi [] false}] [] [{0 [] false}] []" ||
		string(first.Return)+string(same.Return)+string(number.Return) != "001" {
		t.Errorf("it sends %s, as %s, %s and %s", texts, first.Return, same.Return, number.Return)
	}
	sent := 0
	for i := range 400 {
		text := o.number(returning(fmt.Sprintf(`"start %s end %d"`, strings.Repeat("é", 40_000), i)))[0].Text
		sent += len(text)
		if !strings.HasPrefix(text, "start") || !strings.HasSuffix(text, fmt.Sprint("end ", i)) ||
			!strings.Contains(text, "left out") {
			t.Fatalf("output %d is %.100s", i, text)
		}
	}
	if sent > outputBudget+2*outputLength {
		t.Errorf("it has sent %d bytes", sent)
	}
}
