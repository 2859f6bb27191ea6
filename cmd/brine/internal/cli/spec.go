package cli

import (
	"encoding"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/cmd/internal/daemon"
)

// specFlags are flags that each set a field of a spec. They are kept as
// edits, so that they can be laid over a batch file.
type specFlags struct {
	set        *pflag.FlagSet
	edits      []func(*batch.Spec) error
	targetType string
}

func (f *specFlags) add(name, short, help string, edit func(s *batch.Spec, value string) error) *pflag.Flag {
	f.set.FuncP(name, short, help, func(value string) error {
		f.edits = append(f.edits, func(s *batch.Spec) error { return edit(s, value) })
		return edit(new(batch.Spec), value)
	})
	return f.set.Lookup(name)
}

func (f *specFlags) text(name, short, help string, field func(*batch.Spec) encoding.TextUnmarshaler) *pflag.Flag {
	return f.add(name, short, help, func(s *batch.Spec, value string) error { return field(s).UnmarshalText([]byte(value)) })
}

func (f *specFlags) word(name, help string, field func(*batch.Spec) *string) {
	f.add(name, "", help, func(s *batch.Spec, value string) error {
		if *field(s) = value; value == "" {
			return daemon.ErrEmpty
		}
		return nil
	})
}

func (f *specFlags) toggle(name, short, help string, edit func(s *batch.Spec, on bool) error) {
	f.set.BoolFuncP(name, short, help, func(value string) error {
		on, err := strconv.ParseBool(value)
		if err != nil {
			return errors.New("it takes no value")
		}
		f.edits = append(f.edits, func(s *batch.Spec) error { return edit(s, on) })
		return nil
	})
}

// targetFlags adds the flags that say how a target is read.
func targetFlags(set *pflag.FlagSet) *specFlags {
	f := &specFlags{set: set}
	set.SortFlags = false
	for _, t := range []struct{ name, short, kind string }{
		{"pcre", "E", "a regex, matched from the start of the id"},
		{"list", "L", "a list of ids, with commas"},
		{"grain", "G", "a grain and a glob, such as os:Debian"},
		{"grain-pcre", "P", "a grain and a regex"},
		{"ipcidr", "S", "an address or a network"},
		{"nodegroup", "N", "a nodegroup of the master's config"},
		{"compound", "C", "a compound, such as 'web* and G@env:prod'"},
	} {
		f.toggle(t.name, t.short, "the target is "+t.kind, func(s *batch.Spec, on bool) error {
			if !on {
				return nil
			}
			if f.targetType != "" && f.targetType != t.name {
				return fmt.Errorf("--%s and --%s each give the target's type; keep one, or join them with -C", f.targetType, t.name)
			}
			f.targetType, s.TargetType = t.name, strings.ReplaceAll(t.name, "-", "_")
			return nil
		})
	}
	f.word("delimiter", "the `text` between the parts of a grain target (default :)", func(s *batch.Spec) *string { return &s.Delimiter })
	return f
}

// batchFlags adds the flags for all fields of a spec.
func batchFlags(set *pflag.FlagSet) *specFlags {
	type text = encoding.TextUnmarshaler
	f := targetFlags(set)
	window, delay := func(s *batch.Spec) text { return &s.Batch }, func(s *batch.Spec) text { return &s.BatchDelay }
	f.text("batch-size", "b", "run on `N` minions at once, such as 10 or 25% (default all)", window)
	f.text("batch", "", "", window).Hidden = true
	f.toggle("waves", "", "wait for the whole window to empty before refilling it", func(s *batch.Spec, on bool) error {
		if s.BatchMode = "sliding"; on {
			s.BatchMode = "waves"
		}
		return nil
	})
	f.text("batch-delay", "", "let a freed slot rest for this `time` (also --batch-wait)", delay)
	f.text("batch-wait", "", "", delay).Hidden = true
	f.text("batch-safe-limit", "", "with no window and `N` targets, use the safe size", func(s *batch.Spec) text { return &s.SafeLimit })
	f.text("batch-safe-size", "", "the `window` that the safe limit imposes (default 8)", func(s *batch.Spec) text { return &s.SafeSize })
	f.text("subset", "", "run on only `N` of the minions that are up", func(s *batch.Spec) text { return &s.Subset })
	f.word("order", "run in this `order`: id, random or grain:NAME (default id)", func(s *batch.Spec) *string { return &s.Order })
	f.text("timeout", "t", "probe a call after this `time`; not a deadline (default 5)", func(s *batch.Spec) text { return &s.Timeout })
	f.text("gather-job-timeout", "", "time out a minion that is silent for this `time` (default 10)", func(s *batch.Spec) text { return &s.GatherJobTimeout })
	f.text("ping-timeout", "", "wait at most this `time` for pings (default the gather timeout)", func(s *batch.Spec) text { return &s.PingTimeout })
	f.text("deadline", "", "kill a call that runs for longer than this `time`", func(s *batch.Spec) text { return &s.Deadline })
	f.add("metadata", "", "carry this `map` in the events, such as '{ticket: CHG-1}'", func(s *batch.Spec, value string) error {
		if document.Decode("", []byte(value), &s.Metadata) != nil {
			return fmt.Errorf("%.40q is not a map; write it like '{ticket: CHG-1}'", value)
		}
		return nil
	})
	f.word("request-id", "give the same job whenever this `id` is repeated (default random)", func(s *batch.Spec) *string { return &s.RequestID })
	return f
}

func (f *specFlags) apply(spec *batch.Spec) error {
	for _, edit := range f.edits {
		if err := edit(spec); err != nil {
			return usage("%v", err)
		}
	}
	return nil
}

// readSpec reads a batch file, or stdin for "-".
func readSpec(path string) (spec batch.Spec, err error) {
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return spec, usage("%v; check the path given with -f", err)
		}
		defer file.Close()
	}
	data, err := io.ReadAll(io.LimitReader(file, 8<<20)) // Past what Decode takes, so that it says so.
	if err == nil {
		err = document.Decode(path, data, &spec)
	}
	if err != nil {
		return spec, usage("%v", err)
	}
	return spec, nil
}

// checkTarget finds a malformed target before a master is needed. Only the master knows its nodegroups.
func checkTarget(spec batch.Spec) error {
	if spec.TargetType == "nodegroup" || strings.Contains(spec.Target.String(), "N@") {
		return nil
	}
	if _, err := target.Parse(spec.Target.String(), target.Options{Type: spec.TargetType, Delimiter: spec.Delimiter}); err != nil {
		return usage("%v", err)
	}
	return nil
}
