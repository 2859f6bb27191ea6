package integration

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

func randomText(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return string(data)
}

func TestFilesOutliveTheLeaderAndTheirOriginals(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "m001", "m002")
	for _, size := range []int{0, bus.ChunkSize, 5*bus.ChunkSize + 1} {
		c.write(fmt.Sprint("f", size), randomText(size))
	}
	spec := c.write("batch.yaml", fmt.Sprintf(`{tgt: '*', batch: 1, canary: 1, approve: true, calls: [
  {fun: cp.get_file, arg: [f0, %[1]s], kwarg: {makedirs: true}},
  {fun: cp.get_file, arg: [f262144, %[1]s]},
  {fun: cp.get_file, arg: [f1310721, %[1]s]}]}`,
		c.path("out")+"/"))
	run := c.run("-f", spec, "--file", "f0", "--file", "f262144", "--file", "f1310721")
	job := c.awaitJob("the canary has passed", func(r *bus.Record) bool { return r.Status == batch.StatusPaused })
	must(t, errors.Join(os.RemoveAll(c.path("out")), os.Remove(c.path("f1310721"))))
	leader := c.awaitLeader()
	c.masters[leader].kill()
	c.awaitLeader(leader)
	c.brine("jobs", "resume", job.JID).expect(0)
	expectCounts(t, run.record(0), "2 ok")
	for _, size := range []int{0, bus.ChunkSize, 5*bus.ChunkSize + 1} {
		if got := c.read(fmt.Sprint("out/f", size)); string(got) != randomText(size) {
			t.Errorf("of %d bytes came %d, or others", size, len(got))
		}
	}
}

func TestDamagedUploadIsRefused(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a")
	file, err := bus.Identify(strings.NewReader("true"))
	must(t, err)
	upload := fmt.Sprintf(`{"sha256": %q, "size": 4, "data": "ZXZpbA=="}`, file.SHA256)
	request(t, f.connectAsAdmin(), bus.VerbFilePut, upload)
	spec := batch.Spec{
		Target: batch.Target{"a"},
		Call:   batch.Call{Fun: "cmd.script", Arg: []any{"s"}},
		Files:  map[string]string{"s": file.SHA256},
	}
	if _, err := f.client.Submit(t.Context(), spec); err == nil || !strings.Contains(err.Error(), "give it again") {
		t.Fatalf("got %v", err)
	}
	f.run("--file", f.write("s", "true"), "a", "cmd.script", "s").record(0)
}

func TestScriptRunsAsAUserWhoCannotEnterTheMinionsFolder(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("only root can become another user")
	}
	f := newFleet(t, "a")
	script := f.write("s", "#!/bin/sh\nid -un")
	got := f.run("--file", script, "a", "cmd.script", "s", "runas=daemon").record(0).Minions["a"].Return
	if !strings.Contains(string(got), `"stdout": "daemon"`) {
		t.Errorf("it returned %s", got)
	}
}

func TestLargeReturnsOfSeveralCallsStayApart(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a.b", "c", "lb")
	fill := func(word string) string { return fmt.Sprintf(`yes "%s $BRINE_TARGET_ID" | head -n 60000`, word) }
	spec := f.write("batch.yaml", fmt.Sprintf("{tgt: 'a.b,c', tgt_type: list, calls: ["+
		"{fun: cmd.run, arg: ['%s'], run_on: lb}, "+
		"{fun: cmd.run, arg: ['%s']}]}", fill("one"), fill("two")))
	for id, m := range f.run("-f", spec).record(0).Minions {
		for word, got := range map[string]json.RawMessage{"one": m.Calls[0].Return, "two": m.Calls[1].Return} {
			if parse[string](t, string(got))+"\n" != strings.Repeat(word+" "+id+"\n", 60000) {
				t.Errorf("call %s of %s returned %d bytes, starting %.30s", word, id, len(got), got)
			}
		}
		if !bytes.Equal(m.Return, m.Calls[1].Return) {
			t.Errorf("%s returned %.30s", id, m.Return)
		}
	}
}
