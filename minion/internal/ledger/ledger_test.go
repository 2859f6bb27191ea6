package ledger

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/transfer"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string, limits Limits) *Ledger {
	l, err := Open(dir, limits)
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func execution(n int) bus.Execution { return bus.Execution{JID: fmt.Sprintf("%020d", n)} }

func finish(t *testing.T, l *Ledger, n, size int) {
	value := fmt.Appendf(nil, "%q", strings.Repeat("x", size))
	_, err := l.Record(Entry{Execution: execution(n), State: bus.StateFinished, Result: &bus.Result{Return: value}})
	must(t, err)
}

func TestWhatIsForgottenStillCountsAsRun(t *testing.T) {
	dir := t.TempDir()
	limits := Limits{Results: 2, ResultBytes: 1 << 20, Tombstones: 2}
	l := open(t, dir, limits)
	finish(t, l, 1, 1) // Never acknowledged, so never dropped.
	for n := 3; n <= 13; n += 2 {
		finish(t, l, n, 1)
		l.Settle(execution(n))
	}
	must(t, l.Close())
	l = open(t, dir, limits)
	var got []string
	for n := 1; n <= 14; n++ {
		entry, err := l.Lookup(execution(n))
		must(t, err)
		got = append(got, string(entry.State[:1]))
	}
	// The horizon is 5, 7 and 9 have tombstones, and 11 and 13 results.
	if want := "f i i i i u i u i u f u f u"; strings.Join(got, " ") != want {
		t.Errorf("got  %s\nwant %s", strings.Join(got, " "), want)
	}
	if entries, err := l.Unsettled(); err != nil || len(entries) != 1 || entries[0].Execution != execution(1) {
		t.Errorf("unsettled: %v, %v", entries, err)
	}
}

func TestSizeIsBounded(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, Limits{Results: 10, ResultBytes: 1 << 20, Tombstones: 10})
	for n := range 200 {
		finish(t, l, n, []int{10 << 10, 300 << 10}[n%2])
		l.Settle(execution(n))
	}
	tail, err := l.ReadReturn(execution(199), transfer.Piece{Offset: bus.ChunkSize, Length: bus.ChunkSize})
	must(t, err)
	if len(tail) != 300<<10+2-bus.ChunkSize {
		t.Errorf("the last chunk has %d bytes", len(tail))
	}
	var size int64
	must(t, filepath.Walk(dir, func(_ string, info os.FileInfo, err error) error {
		size += info.Size()
		return err
	}))
	if size > 2<<20 {
		t.Errorf("30 MiB of results have left %d KiB", size>>10)
	}
}

func TestAgentKeepsItsNameOnlyInTheSameFile(t *testing.T) {
	dir := t.TempDir()
	clone := filepath.Join(t.TempDir(), "clone")
	first := open(t, dir, DefaultLimits)
	if _, err := Open(dir, DefaultLimits); err == nil || !strings.Contains(err.Error(), "another process holds") {
		t.Errorf("a second agent got %v", err)
	}
	must(t, first.Close())
	must(t, os.CopyFS(clone, os.DirFS(dir)))
	if again := open(t, dir, DefaultLimits); again.Agent() != first.Agent() && runtime.GOOS == "linux" {
		t.Error("a restart changed the name")
	}
	if open(t, clone, DefaultLimits).Agent() == first.Agent() {
		t.Error("a copy has the same name")
	}
}

func TestNewerFormatIsRefusedUntouched(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, DefaultLimits)
	must(t, l.db.Update(func(tx *bbolt.Tx) error { return tx.Bucket(bucketMeta).Put(keyFormat, []byte("2")) }))
	must(t, l.Close())
	before, err := os.ReadFile(filepath.Join(dir, "ledger.db"))
	must(t, err)
	if _, err := Open(dir, DefaultLimits); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("got %v", err)
	}
	if after, err := os.ReadFile(filepath.Join(dir, "ledger.db")); err != nil || !bytes.Equal(before, after) {
		t.Errorf("the file has changed (%v)", err)
	}
}

func TestCallsOfARecentJobAreNotOvertakenByTombstones(t *testing.T) {
	l := open(t, t.TempDir(), Limits{Results: 2, ResultBytes: 1 << 20, Tombstones: 5, RecentTombstones: 100})
	expect := func(x bus.Execution, want bus.State) {
		t.Helper()
		if entry, err := l.Lookup(x); err != nil || entry.State != want {
			t.Fatalf("%v is %s (%v), want %s", x, entry.State, err, want)
		}
	}
	run := func(jid string, targets int) {
		for n := range targets {
			x := bus.Execution{JID: jid, Target: fmt.Sprint("web", n)}
			expect(x, bus.StateUnseen)
			_, err := l.Record(Entry{Execution: x, State: bus.StateFinished, Result: new(bus.Result)})
			must(t, err)
			l.Settle(x)
		}
	}
	const january, nextDay, march = "20270101000000000000", "20270102000000000000", "20270301000000000000"
	run(nextDay, 40)
	run(january, 40) // It was paused meanwhile.
	run(march, 20)
	expect(bus.Execution{JID: january, Target: "another"}, bus.StateInterrupted)
	must(t, l.view(func(tx *bbolt.Tx) error {
		if kept := tx.Bucket(bucketTombstones).Stats().KeyN; kept > 20 {
			t.Errorf("%d tombstones are kept", kept)
		}
		return nil
	}))
}
