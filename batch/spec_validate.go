package batch

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/batch/target"
)

const (
	maxMetadataBytes = 16 << 10 // Every event repeats it.
	maxNameLength    = 200
	maxMaxPer        = 8
	maxCoverGrains   = 8
	// Below this, a dispatch could expire on its way to a healthy minion.
	shortestGather = Duration(100 * time.Millisecond)
)

func checkSize(f *document.FaultList, field string, s Size) {
	_, _, err := s.parse()
	f.Check(s == "" || err == nil, "%s: %w", field, err)
}

// checkFilters refuses a list with no items, which a script may have meant as no minions, and which would leave all.
func checkFilters(f *document.FaultList, field string, filters Target) {
	f.Check(filters == nil || len(filters) > 0, "%s: the list is empty; give a compound target, or remove it", field)
}

// Validate returns every fault of the spec, one a line. The target's syntax
// is left to package target, which needs the master's nodegroups.
func (s Spec) Validate() error {
	var f document.FaultList
	f.Check(strings.TrimSpace(s.Target.String()) != "",
		"tgt: the target is empty; name some minions, or write '*' for all")
	f.Check(len(s.Target) <= 1 || slices.Contains([]string{"list", "range", "compound"}, s.TargetType),
		"tgt: only a list, range or compound target may be a list; add tgt_type: list")
	checkFilters(&f, "limit", s.Limit)
	checkFilters(&f, "exclude", s.Exclude)
	checkCalls(&f, s)
	checkChanges(&f, s)
	checkCleanups(&f, s)
	checkSize(&f, "batch", s.Batch)
	f.Check(s.BatchMode == "" || s.BatchMode == "sliding" || s.BatchMode == "waves",
		"batch_mode: %.40q is unknown; write sliding or waves", s.BatchMode)
	grain, byGrain := strings.CutPrefix(s.Order, "grain:")
	f.Check(s.Order == "" || s.Order == "id" || s.Order == "random" || byGrain && grain != "",
		"order: %.40q is unknown; write id, random or grain:NAME", s.Order)
	f.Check(s.Subset >= 0 && s.BatchDelay >= 0 && s.WaitForDown >= 0,
		"subset, batch_delay and wait_for_down cannot be negative; leave them out")
	checkRules(&f, s)
	s.checkSecretNames(&f)
	f.Check(len(s.RequestID) <= maxNameLength, "request_id: longer than %d bytes; shorten it", maxNameLength)
	metadata, err := json.Marshal(s.Metadata)
	f.Check(err == nil && len(metadata) <= maxMetadataBytes,
		"metadata: it must be JSON of at most %d KiB; shorten it", maxMetadataBytes>>10)
	f.Add(s.Queueing.Validate())
	f.Add(CheckOverrides(s.Overrides))
	f.Add(s.Tuning.Validate())
	return f.Err()
}

// CheckHosts returns a fault for each call whose run_on is not an accepted minion.
func (s Spec) CheckHosts(accepted func(id string) bool) error {
	var f document.FaultList
	for path, call := range s.AllCalls() {
		f.Check(target.CheckID(call.RunOn) != nil || accepted(call.RunOn),
			"%srun_on: no key is accepted for %s; `brine minions` lists the minions", path, call.RunOn)
	}
	return f.Err()
}

func checkCalls(f *document.FaultList, s Spec) {
	if len(s.Calls) > 0 {
		f.Check(s.Fun == "", "fun: it stands in place of calls; make it one of them")
		f.Check(reflect.DeepEqual(s.Call, Call{Fun: s.Fun, Deadline: s.Deadline}) || s.Fun != "",
			"calls: arg, kwarg, words, name, onlyif, unless, if_changed, env_from, run_on, until and cleanup "+
				"belong to one call; move them into it")
	}
	f.Check(len(s.Calls)+len(s.OnFailure) <= maxCalls, "calls: there are more than %d; join some in a script", maxCalls)
	named := map[string]bool{}
	_, manner := s.Manner(Tuning{})
	for path, call := range s.AllCalls() {
		checkCall(f, path, call.settled(s.Deadline))
		_, err := call.Normalized()
		f.Check(err == nil || manner.onlySalt(), "%sfun: %s %w", path, call.Fun, err)
		f.Check(call.Name == "" || !named[call.Name],
			"%sname: another call is named %.40q; choose another", path, call.Name)
		named[call.Name] = true
		isMain := !strings.HasPrefix(path, "on_failure") && !strings.HasSuffix(path, cleanupPath)
		if u := call.Until; u != nil && s.SlotDeadline > 0 && isMain {
			f.Check(u.Stable < s.SlotDeadline,
				"%suntil.stable: %s does not fit in the slot_deadline of %s; raise that",
				path, u.Stable, s.SlotDeadline)
		}
	}
	f.Check(s.SlotDeadline >= 0, "slot_deadline: it cannot be negative; leave it out")
	for _, name := range splitCommas(s.Returners) {
		f.Check(isName(name),
			"ret: %.80q is not a returner's name; give that of a program in the minions' returners_dir", name)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Files)) {
		f.Check(IsDigest(s.Files[name]),
			"files.%.80s: this is not a SHA-256 in lower-case hex; give files with `brine run --file`", name)
	}
}

func checkCall(f *document.FaultList, path string, c Call) {
	f.Check(c.Fun != "", "%sfun: no function is named; give one, such as test.ping", path)
	f.Check(c.Fun == "" || isName(c.Fun),
		"%sfun: %.80q is not a function's name; for a shell command use cmd.run, with the command as its argument",
		path, c.Fun)
	f.Check(len(c.Words) == 0 || len(c.Arg)+len(c.Kwarg) == 0,
		"%swords: they stand in place of arg and kwarg; give one or the other", path)
	f.Check(len(c.Name) <= maxNameLength, "%sname: longer than %d bytes; shorten it", path, maxNameLength)
	f.Check(c.Deadline >= 0, "%sdeadline: it cannot be negative; leave it out", path)
	err := target.CheckID(c.RunOn)
	f.Check(c.RunOn == "" || err == nil, "%srun_on: %w", path, err)
	f.Check(c.Fun != Reboot || c.RunOn == "", "%srun_on: that minion would reboot once for every target; drop it", path)
	if u := c.Until; u != nil {
		f.Check(c.Fun != Reboot,
			"%suntil: a reboot is never repeated, and waits for its machine by itself; drop it", path)
		f.Check(u.Timeout > 0 && u.Interval > 0 && u.Stable >= 0,
			"%suntil: its times cannot be negative; leave them out", path)
		f.Check(u.Stable < u.Timeout,
			"%suntil.stable: %s does not fit in the timeout of %s; raise that", path, u.Stable, u.Timeout)
		f.Check(u.Interval <= 0 || (u.Timeout+u.Stable)/u.Interval <= maxAttempts,
			"%suntil.interval: that could make more than %d attempts; raise it", path, maxAttempts)
	}
}

func checkRules(f *document.FaultList, s Spec) {
	var largestCount, largestShare int
	for _, stage := range s.Canary {
		count, share, err := stage.parse()
		f.Check(err == nil, "canary: %w", err)
		f.Check(err != nil || count > largestCount || share > largestShare,
			"canary: %s is no larger than a stage before it; stages are cumulative, like 1,5,25%%", stage)
		largestCount = max(largestCount, count)
		largestShare = max(largestShare, share)
	}
	checkCover(f, s)
	f.Check(!s.Approve || len(s.Canary)+len(s.CanaryCover) > 0,
		"approve: there is no canary stage to pause after; add one, such as canary: 1")
	f.Check(s.MaxFailures.valid(), "max_failures: %w", s.MaxFailures.fault())
	f.Check(s.MaxDown.valid(), "max_down: %w", s.MaxDown.fault())
	f.Check(s.Subset == 0 || s.MaxDown == "", "max_down: a subset has only minions that are up; drop one of the two")
	f.Check(s.Subset == 0 || s.WaitForDown == 0,
		"wait_for_down: a subset has only minions that are up; drop one of the two")
	f.Check(len(s.MaxPer) <= maxMaxPer, "max_per: it names more than %d grains; drop some", maxMaxPer)
	for _, grain := range slices.Sorted(maps.Keys(s.MaxPer)) {
		f.Check(grain != "" && s.MaxPer[grain] > 0,
			"max_per: %.40q needs a grain's name and a count from 1, like rack: 1", grain)
	}
}

func checkCover(f *document.FaultList, s Spec) {
	if s.CanaryCover == nil {
		return
	}
	isBlank := func(grain string) bool { return strings.TrimSpace(grain) == "" }
	f.Check(len(s.CanaryCover) > 0 && !slices.ContainsFunc(s.CanaryCover, isBlank),
		"canary_cover: a grain's name is missing; write it like [os, kernelrelease], or remove it")
	f.Check(len(s.CanaryCover) <= maxCoverGrains,
		"canary_cover: it names more than %d grains; drop some", maxCoverGrains)
	f.Check(s.Subset == 0, "canary_cover: a subset may lack some of the values; drop one of the two")
	f.Check(s.GroupBy == "",
		"canary_cover: its minions come from all groups, and group_by finishes one group first; drop one of the two")
}

func isName(name string) bool {
	if name == "" || len(name) > maxNameLength {
		return false
	}
	return name[0] != '.' && name[0] != '-' && !strings.ContainsFunc(name, notInName)
}

func notInName(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("._-", r)
}

// IsDigest reports whether text is a SHA-256 in lower-case hex.
func IsDigest(text string) bool {
	return len(text) == 64 && strings.Trim(text, "0123456789abcdef") == ""
}

// splitCommas reads a list whose items may each hold several, as Salt writes them.
func splitCommas(items []string) []string {
	return strings.FieldsFunc(strings.Join(items, ","), func(r rune) bool { return r == ',' || r == ' ' })
}

// Validate returns every fault, one a line.
func (t Tuning) Validate() error {
	var f document.FaultList
	f.Check(t.PingTimeout >= 0 && t.Timeout >= 0 && t.SafeLimit >= 0 && t.ExecutorOpts.SplayTime >= 0,
		"timeout, batch_presence_ping_timeout, batch_safe_limit and splaytime cannot be negative; leave them out")
	f.Check(t.GatherJobTimeout == 0 || t.GatherJobTimeout >= shortestGather,
		"gather_job_timeout: %s is too short for any minion to answer; write at least %s",
		t.GatherJobTimeout, shortestGather)
	checkSize(&f, "batch_safe_size", t.SafeSize)
	executors := splitCommas(t.Executors)
	for _, name := range executors {
		f.Check(slices.Contains([]string{DirectCall, SaltCall, Sudo, Splay}, name),
			"module_executors: %.40q is unknown; write direct_call, salt_call, sudo or splay", name)
	}
	salt := slices.Index(executors, SaltCall)
	f.Check(salt < 0 || !slices.Contains(executors[salt:], DirectCall),
		"module_executors: salt_call takes every call, so direct_call would get none; "+
			"put direct_call first, or drop it")
	user := t.ExecutorOpts.SudoUser
	f.Check(user == "" || isName(user), "executor_opts.sudo_user: %.40q is not a user's name; correct it", user)
	return f.Err()
}
