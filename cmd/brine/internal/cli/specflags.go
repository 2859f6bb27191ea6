package cli

import (
	"encoding"
	"errors"
	"fmt"
	"maps"
	"slices"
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
	checks     []string
	envFrom    map[string]string
	checkTime  batch.Duration
}

func (f *specFlags) add(name, short, help string, edit func(s *batch.Spec, value string) error) *pflag.Flag {
	f.set.FuncP(name, short, help, func(value string) error {
		f.edits = append(f.edits, func(s *batch.Spec) error { return edit(s, value) })
		return edit(new(batch.Spec), value)
	})
	return f.set.Lookup(name)
}

func (f *specFlags) text(name, short, help string, field func(*batch.Spec) encoding.TextUnmarshaler) *pflag.Flag {
	edit := func(s *batch.Spec, value string) error { return field(s).UnmarshalText([]byte(value)) }
	return f.add(name, short, help, edit)
}

func (f *specFlags) word(name, help string, field func(*batch.Spec) *string) {
	f.add(name, "", help, func(s *batch.Spec, value string) error {
		*field(s) = value
		if value == "" {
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

func (f *specFlags) boolean(name, help string, field func(*batch.Spec) *bool) {
	f.toggle(name, "", help, func(s *batch.Spec, on bool) error {
		*field(s) = on
		return nil
	})
}

// list takes names with commas between them, in brackets or not.
func (f *specFlags) list(name, help string, field func(*batch.Spec) *[]string) {
	f.add(name, "", help, func(s *batch.Spec, value string) error {
		*field(s) = strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(`[], "'`, r) })
		if len(*field(s)) == 0 {
			return daemon.ErrEmpty
		}
		return nil
	})
}

func (f *specFlags) mapping(name, help, example string, field func(*batch.Spec) any) {
	f.add(name, "", fmt.Sprintf("%s, such as '%s'", help, example), func(s *batch.Spec, value string) error {
		if err := document.Decode("", []byte(value), field(s)); err != nil {
			fault := strings.TrimPrefix(err.Error(), ":1: ")
			return fmt.Errorf("%.40q is not a map for this (%s); write it like '%s'", value, fault, example)
		}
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
		{"range", "R", "ranges of ids, such as 'web[01-20,25],db[1-3]'"},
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
				return fmt.Errorf("--%s and --%s each give the target's type; keep one, or join them with -C",
					f.targetType, t.name)
			}
			f.targetType = t.name
			s.TargetType = strings.ReplaceAll(t.name, "-", "_")
			return nil
		})
	}
	f.word("delimiter", "the `text` between the parts of a grain target (default :)",
		func(s *batch.Spec) *string { return &s.Delimiter })
	f.filter("limit", limitHelp, func(s *batch.Spec) *batch.Target { return &s.Limit })
	f.filter("exclude", excludeHelp, func(s *batch.Spec) *batch.Target { return &s.Exclude })
	return f
}

const (
	windowHelp       = "run on `N` minions at once, such as 10 or 25% (default all)"
	checkTimeoutHelp = "fail a check that has not succeeded in this `time` (default 60)"

	limitHelp   = "keep to the minions that also match this compound `target`; may repeat, and all must match"
	excludeHelp = "leave out the minions that match this compound `target`; may repeat"
)

// filter adds to what a file has, where other flags replace that, so that it can only narrow.
func (f *specFlags) filter(name, help string, field func(*batch.Spec) *batch.Target) {
	f.add(name, "", help, func(s *batch.Spec, value string) error { return addFilter(field(s), value) })
}

func addFilter(filters *batch.Target, value string) error {
	if strings.TrimSpace(value) == "" {
		return daemon.ErrEmpty
	}
	*filters = append(*filters, value)
	return nil
}

// checkFilters finds the faults of a limit or an exclude that need no master to find.
func checkFilters(field string, filters batch.Target, delimiter string) error {
	for _, text := range filters {
		if err := target.Check(text, target.Options{Type: "compound", Delimiter: delimiter}); err != nil {
			return fmt.Errorf("%s: %w", field, err)
		}
	}
	return nil
}

// batchFlags adds the flags for all fields of a spec.
func batchFlags(set *pflag.FlagSet) *specFlags {
	type text = encoding.TextUnmarshaler
	f := targetFlags(set)
	window := func(s *batch.Spec) text { return &s.Batch }
	delay := func(s *batch.Spec) text { return &s.BatchDelay }
	f.text("batch-size", "b", windowHelp, window)
	f.text("batch", "", "", window).Hidden = true
	f.toggle("waves", "", "wait for the whole window to empty before refilling it", func(s *batch.Spec, on bool) error {
		s.BatchMode = "sliding"
		if on {
			s.BatchMode = "waves"
		}
		return nil
	})
	f.text("batch-delay", "", "let a freed slot rest for this `time` (also --batch-wait)", delay)
	f.text("batch-wait", "", "", delay).Hidden = true
	f.text("batch-safe-limit", "", "with no window and `N` targets, use the safe size",
		func(s *batch.Spec) text { return &s.SafeLimit })
	f.text("batch-safe-size", "", "the `window` that the safe limit imposes (default 8)",
		func(s *batch.Spec) text { return &s.SafeSize })
	f.text("subset", "", "run on only `N` of the minions that are up", func(s *batch.Spec) text { return &s.Subset })
	f.word("order", "run in this `order`: id, random or grain:NAME (default id)",
		func(s *batch.Spec) *string { return &s.Order })
	f.text("timeout", "t", "probe a call after this `time`; not a deadline (default 5)",
		func(s *batch.Spec) text { return &s.Timeout })
	f.text("gather-job-timeout", "", "time out a minion that is silent for this `time` (default 10)",
		func(s *batch.Spec) text { return &s.GatherJobTimeout })
	f.text("ping-timeout", "", "wait at most this `time` for pings (default the gather timeout)",
		func(s *batch.Spec) text { return &s.PingTimeout })
	f.text("deadline", "", "kill a call that runs for longer than this `time`",
		func(s *batch.Spec) text { return &s.Deadline })
	f.text("slot-deadline", "", "fail a minion whose calls together take longer than this `time`",
		func(s *batch.Spec) text { return &s.SlotDeadline })
	f.rolloutFlags()
	f.queueFlags()
	f.word("break-glass", breakGlassHelp, func(s *batch.Spec) *string { return &s.BreakGlass })
	f.boolean("include-held", includeHeldHelp, func(s *batch.Spec) *bool { return &s.IncludeHeld })
	f.mannerFlags()
	f.mapping("metadata", "carry this `map` in the events", "{ticket: CHG-1}",
		func(s *batch.Spec) any { return &s.Metadata })
	f.word("request-id", requestIDHelp, func(s *batch.Spec) *string { return &s.RequestID })
	return f
}

func setCanary(s *batch.Spec, value string) error {
	s.Canary = make([]batch.Size, strings.Count(value, ",")+1)
	for i, stage := range strings.Split(value, ",") {
		if err := s.Canary[i].UnmarshalText([]byte(strings.TrimSpace(stage))); err != nil {
			return err
		}
	}
	return nil
}

func addCanaryCover(s *batch.Spec, value string) error {
	for grain := range strings.SplitSeq(value, ",") {
		grain = strings.TrimSpace(grain)
		if grain == "" {
			return errors.New("a grain's name is missing; write it like os,kernelrelease")
		}
		s.CanaryCover = append(s.CanaryCover, grain)
	}
	return nil
}

func addMaxPer(s *batch.Spec, value string) error {
	grain, text, _ := strings.Cut(value, "=")
	var count batch.Count
	if grain == "" || count.UnmarshalText([]byte(text)) != nil {
		return fmt.Errorf("%.40q is not a grain and a count from 1; write it like rack=1", value)
	}
	if s.MaxPer == nil {
		s.MaxPer = map[string]batch.Count{}
	}
	s.MaxPer[grain] = count
	return nil
}

func (f *specFlags) addCheck(command string) error {
	f.checks = append(f.checks, command)
	if strings.TrimSpace(command) == "" {
		return daemon.ErrEmpty
	}
	return nil
}

func (f *specFlags) rolloutFlags() {
	type text = encoding.TextUnmarshaler
	f.add("canary", "", "first run these cumulative `stages`, such as 1,5%, which must wholly succeed", setCanary)
	f.add("canary-cover", "", "first run a few minions that have every value of `GRAIN,...`; may repeat",
		addCanaryCover)
	f.boolean("approve", "pause after each canary stage", func(s *batch.Spec) *bool { return &s.Approve })
	f.text("max-failures", "", "start no more minions past `N` failures, such as 2 or 5%",
		func(s *batch.Spec) text { return &s.MaxFailures })
	f.toggle("failhard", "", "start no more minions after the first failure", func(s *batch.Spec, on bool) error {
		if on && f.set.Changed("max-failures") {
			return errors.New("--failhard is --max-failures 0; keep one of the two")
		}
		if on {
			s.MaxFailures = "0"
		}
		return nil
	})
	f.text("max-down", "", "start nothing if more than `N` targets are down",
		func(s *batch.Spec) text { return &s.MaxDown })
	f.add("max-per", "", "give at most N slots to each value of a grain, as `GRAIN=N`; may repeat", addMaxPer)
	f.word("group-by", "finish one value of this `grain` before the next begins",
		func(s *batch.Spec) *string { return &s.GroupBy })
	f.boolean("hold-failed", "let failed minions keep their slots until the job is resumed",
		func(s *batch.Spec) *bool { return &s.HoldFailed })
	f.text("wait-for-down", "", "at the end, wait this `time` for minions that are down",
		func(s *batch.Spec) text { return &s.WaitForDown })
	f.set.Func("check", "then repeat this `command` on the minion until it succeeds; may repeat", f.addCheck)
	f.set.Func("check-timeout", checkTimeoutHelp, parseInto(&f.checkTime))
}

func setPriority(s *batch.Spec, value string) (err error) {
	s.Priority, err = parsePriority(value)
	return err
}

func addLock(s *batch.Spec, value string) error {
	if !slices.Contains(s.Locks, batch.Lock(value)) {
		s.Locks = append(s.Locks, batch.Lock(value))
	}
	return nil
}

func (f *specFlags) queueFlags() {
	type text = encoding.TextUnmarshaler
	f.add("priority", "", "give the job priority `N` in the queue, from -20 (first) to 19 (default 0)", setPriority)
	f.add("lock", "", "first take the lock `NAME[:shared]`, and keep it to the end; may repeat", addLock)
	f.boolean("exclusive", "never share a minion with another exclusive job",
		func(s *batch.Spec) *bool { return &s.Exclusive })
	f.text("not-before", "", "start no minion before this `time`, such as 2027-01-05T22:00:00Z, or 2h from now",
		func(s *batch.Spec) text { return &s.NotBefore })
	f.text("not-after", "", "skip the minions that have not started by this `time`",
		func(s *batch.Spec) text { return &s.NotAfter })
}

func parsePriority(text string) (int, error) {
	priority, err := strconv.Atoi(text)
	if err != nil || batch.CheckPriority(priority) != nil {
		return 0, fmt.Errorf("%.40q is not a priority; write a whole number from %d (first) to %d (last)",
			text, batch.FirstPriority, batch.LastPriority)
	}
	return priority, nil
}

func (f *specFlags) mannerFlags() {
	f.boolean("stream", "show commands' output as it is written", func(s *batch.Spec) *bool { return &s.Stream })
	f.toggle("test", "", testHelp, func(s *batch.Spec, on bool) error {
		s.Test = s.Test || on // A flag must not turn a file's test into the real thing.
		return nil
	})
	f.set.Func("env-from", "give the commands a variable, as `NAME=data.KEY` or NAME=grains.KEY; may repeat",
		f.addEnvFrom)
	f.list("module-executors", "make calls by these `executors`: direct_call, sudo, splay, salt_call",
		func(s *batch.Spec) *[]string { return &s.Executors })
	f.mapping("executor-opts", "give the executors this `map`", "{splaytime: 30, sudo_user: app}",
		func(s *batch.Spec) any { return &s.ExecutorOpts })
	f.list("return", "also give each return to these `returners` on the minion",
		func(s *batch.Spec) *[]string { return &s.Returners })
	f.add("stored-secret", "", "give the commands the secret `NAME` that the master keeps; may repeat",
		func(s *batch.Spec, name string) error {
			s.StoredSecrets = append(s.StoredSecrets, name)
			return nil
		})
}

const testHelp = "change nothing, and show what would change"

func (f *specFlags) addEnvFrom(pair string) error {
	name, source, _ := strings.Cut(pair, "=")
	if name == "" || source == "" {
		return fmt.Errorf("%.40q is not a variable and its source; write it like PORT=data.port", pair)
	}
	f.envFrom = maps.Collect(maps.All(f.envFrom))
	f.envFrom[name] = source
	return nil
}

// applyEnvFrom gives the variables to every call.
func (f *specFlags) applyEnvFrom(spec *batch.Spec) {
	var give func(*batch.Call)
	give = func(call *batch.Call) {
		call.EnvFrom = maps.Collect(maps.All(call.EnvFrom))
		maps.Copy(call.EnvFrom, f.envFrom)
		if call.Cleanup != nil {
			give(call.Cleanup)
		}
	}
	if len(spec.Calls) == 0 {
		give(&spec.Call)
	}
	for _, calls := range [][]batch.Call{spec.Calls, spec.OnFailure} {
		for i := range calls {
			give(&calls[i])
		}
	}
}

func (f *specFlags) apply(spec *batch.Spec) error {
	var faults []error
	for _, edit := range f.edits {
		faults = append(faults, edit(spec))
	}
	for _, command := range f.checks {
		spec.Append(batch.Call{Fun: "cmd.run", Arg: []any{command}, Until: &batch.Until{Timeout: f.checkTime}})
	}
	if f.envFrom != nil {
		f.applyEnvFrom(spec)
	}
	if f.checkTime > 0 && len(f.checks) == 0 {
		faults = append(faults, errors.New("--check-timeout: there is no check to time; add --check"))
	}
	return errors.Join(faults...)
}
