package workflow

import (
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/brine/brine/batch/document"
)

// Load reads the workflow in a file, and fills in the definition of each that it nests.
//
// Its error has every fault of every file, one a line, each with its file and any line. If more is
// not nil it is shown each workflow, and may add faults, which start with their path within that one.
func Load(
	path string,
	read func(path string) ([]byte, error),
	more func(w *Workflow, nested bool) error,
) (*Workflow, error) {
	data, err := read(path)
	if err != nil {
		return nil, err
	}
	l := loader{read: read, more: more, reported: map[string]bool{}}
	w := l.load([]string{filepath.Clean(path)}, data)
	if err := joinFaults(l.faults); err != nil {
		return nil, err
	}
	return w, w.Validate() // Definitions that were written in place are left.
}

type loader struct {
	read     func(path string) ([]byte, error)
	more     func(w *Workflow, nested bool) error
	steps    int
	faults   document.FaultList
	reported map[string]bool // The files whose faults are known.
}

// load reads the last of a chain of files, each of which includes the next.
// It returns nil if there is nothing to judge.
func (l *loader) load(chain []string, data []byte) *Workflow {
	path := chain[len(chain)-1]
	w := new(Workflow)
	reading := document.Decode(path, data, w)
	var f document.FaultList
	l.steps += max(len(w.Steps), 1)
	switch {
	case reading != nil && reflect.ValueOf(*w).IsZero():
		w = nil
	case l.steps > maxSteps:
		f.AddLines("steps: ", errTooMany)
		w = nil
	default:
		for _, name := range w.names() {
			if s := w.Steps[name]; s != nil && s.Workflow != "" && l.steps <= maxSteps {
				f.AddLines("steps."+name+".workflow: ", l.include(chain, s))
			}
		}
		f.AddLines("", w.check(true))
		if l.more != nil {
			f.AddLines("", l.more(w, len(chain) > 1))
		}
	}
	if err := document.Faults(path, data, reading, joinFaults(f)); err != nil && !l.reported[path] {
		l.reported[path] = true
		for fault := range strings.SplitSeq(err.Error(), "\n") {
			if !strings.HasPrefix(fault, path+":") { // What a file lacks has no line.
				fault = path + ": " + fault
			}
			l.faults.Add(errors.New(fault))
		}
	}
	return w
}

func (l *loader) include(chain []string, s *Step) error {
	path := filepath.Clean(s.Workflow)
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(chain[len(chain)-1]), path)
	}
	switch first := slices.Index(chain, path); {
	case s.Definition != nil:
		return errors.New("it stands in place of definition; keep one")
	case first >= 0:
		cycle := strings.Join(chain[first:], " -> ")
		return fmt.Errorf("the file includes itself: %s -> %s; remove one of these steps", cycle, path)
	case len(chain) == maxDepth:
		return errTooDeep
	}
	data, err := l.read(path)
	if err == nil {
		s.Definition = l.load(append(slices.Clone(chain), path), data)
	}
	return err
}
