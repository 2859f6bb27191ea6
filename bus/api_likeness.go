package bus

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/brine/brine/batch"
)

// Likeness is the same for two minions whose calls have ended alike and returned the same, whenever they ran.
// Results are grouped by it, after [MinionRecord.WithoutPIDs].
func (m *MinionRecord) Likeness() [sha256.Size]byte {
	sum := sha256.New()
	fmt.Fprintln(sum, m.Outcome, len(m.Calls), len(m.OnFailure))
	m.writeLikeness(sum)
	m.Late.writeLikeness(sum)
	for _, call := range slices.Concat(m.Calls, m.OnFailure) {
		fmt.Fprintf(sum, "%q %q %q %s\n", call.Name, call.Fun, call.RunOn, call.Outcome)
		call.writeLikeness(sum)
	}
	return [sha256.Size]byte(sum.Sum(nil))
}

func (r *Returned) writeLikeness(w io.Writer) {
	if r == nil {
		fmt.Fprintln(w, "none")
		return
	}
	value := jsontext.Value(r.Return)
	if bytes.Contains(value, []byte(`\u`)) { // Releases differ in which characters they escape.
		value = value.Clone()
		_ = value.Format(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) // Or it stays as it is.
	}
	fmt.Fprintf(w, "%d %q %v %d\n", r.Retcode, r.Reason, r.Cut, len(value))
	_, _ = w.Write(value) // A hash takes everything.
}

// WithoutPIDs returns a copy of the record whose commands' returns lack their process ids, which differ on every
// minion. A return that has none is shared with the original.
func (m *MinionRecord) WithoutPIDs(spec batch.Spec) *MinionRecord {
	c := *m
	c.Calls = callsWithoutPIDs(m.Calls)
	c.OnFailure = callsWithoutPIDs(m.OnFailure)
	if slices.ContainsFunc(spec.MainCalls(), func(call batch.Call) bool { return reportsPID(call.Fun) }) {
		c.Returned = m.withoutPID()
		c.Late = m.Late.withoutPID()
	}
	return &c
}

func reportsPID(fun string) bool { return fun == "cmd.run_all" || fun == "cmd.script" }

func callsWithoutPIDs(calls []CallRecord) []CallRecord {
	calls = slices.Clone(calls)
	for i, call := range calls {
		if reportsPID(call.Fun) {
			calls[i].Returned = call.withoutPID()
		}
	}
	return calls
}

func (r *Returned) withoutPID() *Returned {
	var fields map[string]any
	if r == nil || Decode(r.Return, &fields) != nil || fields["pid"] == nil {
		return r
	}
	delete(fields, "pid")
	c := *r
	c.Return, _ = Encode(fields) // It was decoded from JSON.
	return &c
}
