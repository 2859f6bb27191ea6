package journal

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T) *nats.Conn {
	s, err := server.NewServer(&server.Options{
		DontListen: true,
		NoSigs:     true,
		JetStream:  true,
		SyncAlways: true,
		StoreDir:   t.TempDir(),
	})
	must(t, err)
	s.Start()
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("the server did not start")
	}
	t.Cleanup(s.Shutdown)
	nc, err := nats.Connect("", nats.InProcessServer(s))
	must(t, err)
	t.Cleanup(nc.Close)
	return nc
}

func named(string) (string, error) { return "master", nil }

func takeOver(t *testing.T, nc *nats.Conn) *Journal {
	j, err := Open(t.Context(), nc, 1)
	must(t, err)
	must(t, j.TakeOver(t.Context(), named))
	return j
}

func read(t *testing.T, j *Journal, subject string) (all [][]byte) {
	for record, err := range j.Read(t.Context(), subject, 0) {
		must(t, err)
		all = append(all, record.Data)
	}
	return all
}

func numbered(n int) (writes []Write) {
	for i := range n {
		writes = append(writes, Write{Subject: fmt.Sprint("a.", i), Data: fmt.Append(nil, i)})
	}
	return writes
}

func TestTakingOverFencesTheOldWriterOnEverySubject(t *testing.T) {
	nc := connect(t)
	for _, n := range []int{1, minBatch} {
		old := takeOver(t, nc)
		successor := takeOver(t, nc)
		for range 3 { // Nor does trying again get it anywhere.
			if old.Commit(t.Context(), numbered(n)) == nil {
				t.Fatalf("the old writer stored %d records", n)
			}
		}
		if records := read(t, successor, "a.*"); len(records) > 0 {
			t.Fatalf("the old writer left %q", records)
		}
		must(t, successor.Commit(t.Context(), []Write{{Subject: "b"}}))
	}
}

func TestRecordsOfAnyNumberAndSizeComeBackInOrder(t *testing.T) {
	j := takeOver(t, connect(t))
	large := Write{Subject: "a.large", Data: bytes.Repeat([]byte("abcdefg"), 2*PieceSize)}
	writes := append(numbered(2*maxBatch+1), large)
	must(t, j.Commit(t.Context(), writes))
	records := read(t, j, "a.*")
	for i, w := range writes {
		if len(records) != len(writes) || !bytes.Equal(records[i], w.Data) {
			t.Fatalf("of %d records, number %d differs", len(records), i)
		}
	}
	must(t, j.Commit(t.Context(), []Write{{Subject: "a.1", Data: []byte("new"), Replace: true}}))
	if records := read(t, j, "a.1"); fmt.Sprintf("%s", records) != "[new]" {
		t.Errorf("after a replacement: %s", records)
	}
}

func TestDeposedWriterCannotPurgeWhatItsSuccessorWrote(t *testing.T) {
	nc := connect(t)
	old := takeOver(t, nc)
	must(t, old.Commit(t.Context(), []Write{{Subject: "a", Data: []byte("old")}}))
	must(t, takeOver(t, nc).Commit(t.Context(), []Write{{Subject: "a", Data: []byte("new")}}))
	must(t, old.Purge(t.Context(), "a"))
	if records := read(t, old, "a"); fmt.Sprintf("%s", records) != "[new]" {
		t.Errorf("got %s", records)
	}
}

func TestTornRecordIsPassedOver(t *testing.T) {
	j := takeOver(t, connect(t))
	must(t, j.append(t.Context(), Write{Subject: "a", Data: make([]byte, 3*PieceSize)}.messages()[:2]))
	must(t, j.Commit(t.Context(), []Write{{Subject: "a", Data: []byte("whole")}}))
	if records := read(t, j, "a"); fmt.Sprintf("%.9s", records) != "[whole]" {
		t.Errorf("got %.9q", records)
	}
}

func TestJournalThatANewerReleaseHasLedIsLeftAlone(t *testing.T) {
	j := takeOver(t, connect(t))
	newer := Write{Subject: leaderSubject}.messages()
	newer[0].Header.Set(formatHeader, fmt.Sprint(Format+1))
	must(t, j.append(t.Context(), newer))
	if err := j.TakeOver(t.Context(), named); !errors.Is(err, ErrFormat) {
		t.Errorf("got %v", err)
	}
}

func TestReadAllFindsEveryRecordOnceAndInOrder(t *testing.T) {
	j := takeOver(t, connect(t))
	for _, n := range []int{0, 1, 3, 1500} {
		from := j.last.Load() + 1
		writes := numbered(n)
		must(t, j.Commit(t.Context(), slices.Concat(writes[:n/2], []Write{{Subject: "b"}}, writes[n/2:])))
		records, err := j.ReadAll(t.Context(), "a.*", from, nil)
		must(t, err)
		if !slices.EqualFunc(records, writes, func(r Record, w Write) bool { return r.Subject == w.Subject }) {
			t.Errorf("of %d records it found %d, or in another order", n, len(records))
		}
	}
}

// Only the leader record has the journal's format. In any other place it would stop a master of the first release.
func TestRecordsAndChunksStayInTheFirstFormat(t *testing.T) {
	j := takeOver(t, connect(t))
	must(t, j.Commit(t.Context(), []Write{{Subject: "a"}}))
	must(t, j.PutChunk(t.Context(), "a", []byte("data")))
	record, err := j.chain.GetLastMsgForSubject(t.Context(), prefix+"a")
	must(t, err)
	chunk, err := j.returns.GetLastMsgForSubject(t.Context(), chunkPrefix+"a")
	must(t, err)
	if formatOf(record) != FirstFormat || formatOf(chunk) != FirstFormat {
		t.Errorf("a record is in format %d, and a chunk in format %d", formatOf(record), formatOf(chunk))
	}
}
