package core

import (
	"bytes"
	"crypto/sha256"
	"flag"
	"fmt"
	"hash"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

var update = flag.Bool("update", false, "record what the simulations write, send and emit")

// seedsPerLine is how many seeds share one hash in a recording.
const seedsPerLine = 50

// A transcript hashes all that a simulation's masters write, send and emit. A change that is meant to
// keep behaviour must keep these hashes. After any other, record them again with -update.
type transcript struct {
	hash  hash.Hash
	lines []string
	// fault is the last breach of a rule that holds for all turns.
	fault error
}

func newTranscript() *transcript { return &transcript{hash: sha256.New()} }

// add does nothing on a nil transcript.
func (tr *transcript) add(decided effects.Turn) {
	if tr == nil {
		return
	}
	for _, w := range decided.Writes {
		fmt.Fprintf(tr.hash, "write %s %t %s\n", w.Subject, w.Replace, w.Data)
		listed := journal.Matches(w.Subject, ReplacedSubjects...) || journal.Matches(w.Subject, AppendedSubjects...)
		if !listed && joblog.JIDOf(w.Subject) == "" {
			tr.fault = fmt.Errorf("%s is written, and is missing from subjects.go", w.Subject)
		}
	}
	for _, s := range decided.Sends {
		fmt.Fprintf(tr.hash, "send %s %s\n", s.Subject, wire.Encode(s.Message))
	}
	for _, e := range decided.Events {
		fmt.Fprintf(tr.hash, "emit %s %s %s %d %v %s\n", e.Owner, e.Tag, e.ID, e.Seq, e.Truncated, e.Data)
		if countTexts(e.Data, "reason") != countTexts(e.Data, "reason_code") || bytes.Contains(e.Data, unspecified) {
			tr.fault = fmt.Errorf("the event %s has a reason without a code of its own: %s", e.ID, e.Data)
		}
	}
	for _, s := range decided.Spans {
		fmt.Fprintf(tr.hash, "span %s %s %s %s ", s.Kind, s.Root, s.ID, s.Parent)
		fmt.Fprintln(tr.hash, s.Start.UnixNano(), s.End.UnixNano())
		fmt.Fprintln(tr.hash, s.Name, s.Status, s.Failed, s.JID, s.User, s.Step, s.Minion, s.Counts)
	}
}

var unspecified = wire.Encode(batch.ReasonUnspecified)

// countTexts returns how often some JSON has a key whose value is a text that is not empty.
func countTexts(data []byte, key string) int {
	return bytes.Count(data, []byte(`"`+key+`":"`)) - bytes.Count(data, []byte(`"`+key+`":""`))
}

func (tr *transcript) endSeed(seed uint64) {
	if (seed+1)%seedsPerLine == 0 {
		tr.lines = append(tr.lines, fmt.Sprintf("%d-%d %.12x", seed+1-seedsPerLine, seed, tr.hash.Sum(nil)))
		tr.hash.Reset()
	}
}

// check compares the seeds that were both run and recorded.
func (tr *transcript) check(t *testing.T, name string) {
	t.Helper()
	if tr.fault != nil {
		t.Error(tr.fault)
	}
	path := filepath.Join("testdata", name+".sum")
	if *update {
		if err := os.WriteFile(path, []byte(strings.Join(tr.lines, "\n")+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	recorded := strings.Split(strings.TrimSpace(string(data)), "\n")
	for i := range min(len(recorded), len(tr.lines)) {
		if tr.lines[i] != recorded[i] {
			const text = "seeds gave %s, and %s has %s; if the change is meant, run with -update"
			t.Fatalf(text, tr.lines[i], path, recorded[i])
		}
	}
}
