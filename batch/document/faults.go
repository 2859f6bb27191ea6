package document

import (
	"errors"
	"fmt"
	"strings"
)

// A FaultList gathers all that is wrong with a value, so that its author can fix everything in one go.
// Start each fault with the path of its field, as in "calls[2].fun: ", so that [Faults] can find its line.
// The zero value is an empty list.
type FaultList []error

// Add adds err, unless it is nil.
func (f *FaultList) Add(err error) {
	if err != nil {
		*f = append(*f, err)
	}
}

// Addf adds a fault that is formatted as by [fmt.Errorf].
func (f *FaultList) Addf(format string, args ...any) {
	f.Add(fmt.Errorf(format, args...))
}

// Check adds a fault, formatted as by [fmt.Errorf], unless ok is true.
func (f *FaultList) Check(ok bool, format string, args ...any) {
	if !ok {
		f.Addf(format, args...)
	}
}

// AddLines adds each line of err as a fault of its own, with a prefix such as "steps.build.".
// Only the text of err is kept. A nil err adds nothing.
func (f *FaultList) AddLines(prefix string, err error) {
	if err == nil {
		return
	}
	for line := range strings.SplitSeq(err.Error(), "\n") {
		f.Add(errors.New(prefix + line))
	}
}

// Err returns the faults as one error, one a line, or nil if there are none.
func (f *FaultList) Err() error { return errors.Join(*f...) }
