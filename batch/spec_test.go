package batch

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/brine/brine/batch/document"
)

func read(fields string) (spec Spec, err error) {
	err = document.Decode("f", []byte("<<: {tgt: '*', fun: test.ping}\n"+fields), &spec)
	if err == nil {
		err = spec.Validate()
	}
	return spec, err
}

func names(n int) (ids []string) {
	for i := range n {
		ids = append(ids, fmt.Sprint("m", i))
	}
	return ids
}

func TestBadSpecsAreRefused(t *testing.T) {
	for fields, want := range map[string]string{
		"batch: 0":                              "not a window",
		"batch: abc":                            "not a window",
		"batch: -1":                             "not a window",
		"batch: 0%":                             "not a window",
		"batch: 101%":                           "not a window",
		"batch: ''":                             "not a window",
		"batch: 1.5":                            "not a window",
		"batch: NaN%":                           "not a window",
		"batch:":                                "not a window",
		"subset: 0":                             "not a count",
		"timeout: -1":                           "not a duration",
		"timeout: soon":                         "not a duration",
		"timeout: NaN":                          "not a duration",
		"deadline: 1e30":                        "not a duration",
		"gather_job_timeout: 1ms":               "too short",
		"tgt: ' '":                              "target is empty",
		"tgt: [a, b]":                           "tgt_type: list",
		"fun: ''":                               "no function",
		"fun: ls -l":                            "use cmd.run",
		"words: [a]\narg: [b]":                  "one or the other",
		"batch_mode: wave":                      "sliding or waves",
		"order: 'grain:'":                       "grain:NAME",
		"max_failures: -1":                      "not a limit",
		"max_failures:":                         "not a limit",
		"max_down: all":                         "not a limit",
		"max_failures: 101%":                    "not a limit",
		"canary: [5, 2]":                        "cumulative",
		"canary: [10%, 1, 5%]":                  "cumulative",
		"canary: 0":                             "not a window",
		"approve: true":                         "no canary",
		"canary_cover:":                         "blank",
		"canary_cover: [os, ' ']":               "name is missing",
		"canary_cover: [os]\nsubset: 2":         "drop one",
		"canary_cover: [os]\ngroup_by: rack":    "drop one",
		"canary:":                               "blank",
		"onlyif: ''":                            "blank",
		"run_on:":                               "blank",
		"max_per: {rack: 0}":                    "not a count",
		"max_per: {rack: null}":                 "count from 1",
		"subset: 2\nmax_down: 1":                "drop one",
		"subset: 2\nwait_for_down: 1":           "drop one",
		"calls: [{fun: a}]":                     "in place of calls",
		"fun: ''\nonlyif: x\ncalls: [{fun: a}]": "belong to one call",
		"on_failure: [{fun: a}, {arg: x}]":      "on_failure[1].fun: no function",
		"on_failure: [{fun: a, name: x}, {fun: b, name: x}]": "another call is named",
		"run_on: 'lb*'":                                     "run_on: ",
		"fun: system.reboot\nuntil: {}":                     "never repeated",
		"fun: system.reboot\nrun_on: lb":                    "once for every target",
		"until: {stable: 2m}":                               "does not fit",
		"until: {timeout: 1h, interval: 1ms}":               "attempts",
		"fun: ../x":                                         "not a function's name",
		"module_executors: docker":                          "is unknown",
		"module_executors: [salt_call, direct_call]":        "would get none",
		"executor_opts: {sudo_user: -s}":                    "not a user's name",
		"ret: ../x":                                         "returner's name",
		"files: {a: b}":                                     "not a SHA-256",
		"bacth: 1":                                          `nearest known key is "batch"`,
		"metadata: {a: " + strings.Repeat("x", 20000) + "}": "at most 16 KiB",
	} {
		if _, err := read(fields); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", fields, err, want)
		}
	}
}

func TestExamplesAreValid(t *testing.T) {
	paths, err := filepath.Glob("../examples/*.yaml")
	if err != nil || len(paths) == 0 {
		t.Fatal("no examples", err)
	}
	for _, path := range paths {
		var spec Spec
		data, err := os.ReadFile(path)
		if err := errors.Join(err, document.Decode(path, data, &spec), spec.Validate()); err != nil {
			t.Error(err)
		}
	}
}

func TestLimitsAreExceededPastTheirCountOrShare(t *testing.T) {
	for _, c := range []struct {
		limit         Limit
		targets, most int
	}{{"0", 5, 0}, {"0%", 5, 0}, {"2", 100, 2}, {"29%", 100, 29}, {"10%", 19, 1}, {"10%", 9, 0}, {"100%", 3, 3}} {
		if c.limit.exceeded(c.most, c.targets) || !c.limit.exceeded(c.most+1, c.targets) {
			t.Errorf("%s of %d does not allow exactly %d", c.limit, c.targets, c.most)
		}
	}
}

func TestTargetsThatLackAGrainAreNamed(t *testing.T) {
	grains := map[string]map[string]any{
		"a": {"rack": 1},
		"b": {"rack": ""},
		"c": {"rack": []any{"x", "y"}},
		"d": {"rack": map[string]any{}},
	}
	for fields, want := range map[string]string{
		"max_per: {rack: 1}": "on b, d, e;",
		"group_by: rack":     "on b, c, d, e;",
	} {
		spec, _ := read(fields)
		plan, _ := spec.Plan([]string{"a", "b", "c", "d", "e"}, Tuning{}, 1)
		err := plan.Group(spec, func(id string) map[string]any { return grains[id] })
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", fields, err, want)
		}
	}
}

func TestSourceIsFoundHoweverItIsGiven(t *testing.T) {
	for _, call := range []Call{
		{Fun: "cp.get_file", Words: []string{"brine://a=b", "/x"}},
		{Fun: "cp.get_file", Words: []string{"mode=0644", "brine://a=b", "/x"}},
		{Fun: "cp.get_file", Words: []string{"/x", "path=brine://a=b"}},
		{Fun: "cmd.script", Arg: []any{"brine://a=b"}},
		{Fun: "cmd.script", Arg: []any{"x"}, Kwarg: map[string]any{"source": "brine://a=b"}},
		{Fun: "pkg.install", Words: []string{"sources=[/on/minion.deb, {a: 'salt://a'}, {b: 'brine://a=b'}]"}},
		{Fun: "pkg.install", Kwarg: map[string]any{"sources": "brine://a=b"}},
	} {
		if got := call.Source(); got != "brine://a=b" {
			t.Errorf("%+v has the source %q", call, got)
		}
	}
	if got := (Call{Fun: "cmd.run", Words: []string{"=brine://a"}}).Source(); got != "" {
		t.Errorf("cmd.run has the source %q", got)
	}
}

func TestSpecSurvivesJSON(t *testing.T) {
	spec, err := read("tgt: [a, 1001]\ntgt_type: list\nbatch: 10\n" +
		"batch_delay: 0.5\ntimeout: 90s\nsubset: 3\narg: ['007']")
	if err != nil || spec.BatchDelay != Duration(time.Second/2) || spec.Timeout != Duration(90*time.Second) {
		t.Fatalf("read %+v, %v", spec, err)
	}
	var back Spec
	data, err := json.Marshal(spec)
	if err != nil || json.Unmarshal(data, &back) != nil || !reflect.DeepEqual(spec, back) {
		t.Errorf("%s came back as %+v, %v", data, back, err)
	}
}

func TestPercentRoundsDownToAtLeastOne(t *testing.T) {
	for _, c := range []struct {
		size     Size
		of, want int
	}{
		{"29%", 100, 29},
		{"57%", 100, 57},
		{"10%", 19, 1},
		{"10%", 3, 1},
		{"12.5%", 16, 2},
		{"100%", 7, 7},
		{"9", 3, 9},
	} {
		if got := c.size.of(c.of); got != c.want {
			t.Errorf("%s of %d is %d, want %d", c.size, c.of, got, c.want)
		}
	}
}

func TestThresholdAndSafeLimit(t *testing.T) {
	const optional = "batch: 5\nbatch_optional: true"
	for _, c := range []struct {
		fields                    string
		targets, threshold, limit int
		window                    Size
		ping, notice              bool
	}{
		{optional, 1, 1, 0, "5", true, false},
		{optional, 9, 10, 0, "", false, false},
		{optional, 10, 10, 0, "5", true, false},
		{optional, 4, -1, 0, "", false, false},
		{optional, 5, -1, 0, "5", true, false},
		{optional, 99, 0, 0, "", false, false},
		{optional, 99, 0, 50, "8", true, true},
		{"batch: 5", 1, 0, 0, "5", true, false},
		{"", 9, 1, 10, "", true, false},
		{"", 10, 1, 10, "8", true, true},
		{"batch_safe_limit: 2\nbatch_safe_size: 3", 4, 1, 10, "3", true, true},
		{"batch: all", 10, 1, 10, "all", true, false},
		{"subset: 2", 10, 1, 10, "", true, false},
	} {
		spec, err := read(c.fields)
		if err != nil {
			t.Fatal(err)
		}
		plan, notices := spec.Plan(names(c.targets), Tuning{SafeLimit: Count(c.limit)}, c.threshold)
		if plan.Window != c.window || (plan.PingTimeout > 0) != c.ping || (notices != nil) != c.notice {
			t.Errorf("%+v: window %q, ping timeout %s, notices %q", c, plan.Window, plan.PingTimeout, notices)
		}
	}
}

func TestOrders(t *testing.T) {
	natural := []string{
		"9",
		"10",
		"WEB9",
		"db1",
		"web",
		"web01",
		"web1",
		"web1a",
		"web2",
		"web10",
		"web99999999999999999999",
	}
	ids := slices.Clone(natural)
	Spec{Order: "random"}.Reorder(ids, nil, rand.New(rand.NewPCG(1, 2)))
	if slices.Equal(ids, natural) {
		t.Error("a random order changed nothing")
	}
	slices.SortFunc(ids, CompareIDs)
	if !slices.Equal(ids, natural) {
		t.Errorf("natural order is %v", ids)
	}
	grains := map[string]map[string]any{"b": {"rack": "r10"}, "c": {"rack": "r9"}, "d": {"rack": "r10"}}
	ids = []string{"a", "b", "c", "d"}
	Spec{Order: "grain:rack"}.Reorder(ids, func(id string) map[string]any { return grains[id] }, nil)
	if !slices.Equal(ids, []string{"c", "b", "d", "a"}) {
		t.Errorf("by rack: %v", ids)
	}
}
