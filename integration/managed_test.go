package integration

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/brine/brine/bus"
)

func (f *fleet) awaitFile(name, want string) {
	f.t.Helper()
	eventually(f.t, name+" has "+want, func() bool {
		got, _ := os.ReadFile(f.path(name)) // It may not be there yet.
		return string(got) == want
	})
}

// The check is a call within the agent, so the restart interrupts it.
func TestFileIsPutBackAfterTheAgentAndTheMasterHaveRestarted(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a")
	conf := f.write("app.conf", "old\n")
	must(t, os.Chmod(conf, 0o400))
	job := f.write("job.yaml", fmt.Sprintf(`
tgt: a
timeout: 0.2
calls:
  - {fun: file.managed, kwarg: {name: %s, contents: new, mode: '0644', revert_on_failure: true}}
  - {fun: file.managed, kwarg: {name: %[1]s.new, contents: new, revert_on_failure: true}}
  - {fun: test.sleep, arg: 600}
on_failure:
  - {fun: cmd.run, arg: 'cp %[1]s %[1]s.seen'}`, conf))
	run := f.run("-f", job)
	eventually(t, "the check runs", func() bool {
		return strings.Contains(f.brine("run", "a", "saltutil.running").expect(0), "test.sleep")
	})
	f.expectFile("app.conf", "new\n")
	f.master.kill()
	f.minions["a"].kill()
	f.startMaster()
	f.startMinion("a")
	expectCounts(t, run.record(1), "1 interrupted")
	f.expectFile("app.conf.seen", "old\n")
	if info, err := os.Stat(conf); err != nil || info.Mode() != 0o400 {
		t.Errorf("the file is back as %v: %v", info, err)
	}
	if _, err := os.Stat(conf + ".new"); err == nil {
		t.Error("the file that was new is still there")
	}
}

func TestTemplateIsFinishedAfterTheAgentHasRestarted(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a")
	validate := fmt.Sprintf("validate=echo >%s; until [ -e %s ]; do sleep 0.05; done; test -s %%s",
		f.path("began"), f.path("go"))
	run := f.run("a", "file.managed", f.path("conf"), "contents={{ grains.id }}", "template=jinja", validate)
	f.awaitFile("began", "\n")
	f.minions["a"].kill()
	f.startMinion("a")
	f.write("go", "")
	if record := run.record(0); *record.Changed != 1 {
		t.Errorf("%d have changed", *record.Changed)
	}
	f.expectFile("conf", "a\n")
}

// What is only for one minion, or for one call, is in no other dispatch. No daemon's file has a secret.
func TestMinionIsSentOnlyItsOwnValuesAndOnlyWhereTheyAreUsed(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a", "b")
	f.brine("catalog", "apply", f.write("data.yaml", `
{kind: data, name: all, tgt: '*', values: {v: overridden}}
---
{kind: data, name: of-a, tgt: a, values: {v: data-of-a}}
---
{kind: data, name: of-b, tgt: b, values: {v: data-of-b}}`)).expect(0)
	for _, id := range []string{"a", "b"} {
		_, err := f.client.SetSecret(t.Context(), bus.SecretRequest{Name: "S", For: id, Value: "secret-of-" + id})
		must(t, err)
	}
	orders := f.ordersTo("a")
	f.run("-f", f.write("job.yaml", fmt.Sprintf(`
tgt: '*'
stored_secrets: S
calls:
  - {fun: test.ping}
  - {fun: file.managed, kwarg: {name: %s, template: jinja, contents: '{{ data.v | length }}{{ secrets.S | length }}'}}
  - {fun: cmd.run, arg: 'true'}
  - {fun: file.stats, arg: /}`, f.path("conf")))).record(0)
	for call, want := range []string{"", "data-of-a secret-of-a", "secret-of-a", ""} {
		var got []string
		for _, value := range []string{"overridden", "data-of-a", "data-of-b", "secret-of-a", "secret-of-b"} {
			if bytes.Contains(orders(call), []byte(value)) {
				got = append(got, value)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("the dispatch of call %d has %q, want %q", call, got, want)
		}
	}
	must(t, fs.WalkDir(os.DirFS(f.dir), ".", func(path string, entry fs.DirEntry, _ error) error {
		if entry == nil || !entry.Type().IsRegular() { // The master removes files as it goes.
			return nil
		}
		if content, _ := os.ReadFile(f.path(path)); bytes.Contains(content, []byte("secret-of-")) {
			t.Errorf("%s has a secret", path)
		}
		return nil
	}))
}

// ordersTo listens beside a minion, with its key. It returns a function that waits for the dispatch of a call.
func (f *fleet) ordersTo(id string) func(call int) []byte {
	nc := f.connectAsMinion(id)
	sub, err := nc.SubscribeSync("brine.to." + id + ".*")
	must(f.t, errors.Join(err, nc.Flush()))
	dispatches := map[int][]byte{}
	return func(call int) []byte {
		for dispatches[call] == nil {
			msg, err := sub.NextMsg(patience)
			must(f.t, err)
			if order := parse[bus.Order](f.t, string(msg.Data)); order.Kind == bus.KindDispatch {
				dispatches[order.Call] = msg.Data
			}
		}
		return dispatches[call]
	}
}

func TestFileIsFetchedOnceUnlessTheCachedCopyIsDamaged(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	link := f.behind("a")
	content := randomText(1 << 20)
	source := "source=" + f.write("big", content)
	expectSent := func(name string, want bool) {
		t.Helper()
		before := link.fromMaster.bytes()
		f.run("a", "file.managed", f.path(name), source).record(0)
		f.expectFile(name, content)
		if sent := link.fromMaster.bytes()-before > len(content); sent != want {
			t.Errorf("that the file was sent for %s is %v", name, sent)
		}
	}
	expectSent("first", true)
	expectSent("second", false)
	cached, err := filepath.Glob(f.path("*", "cache", fmt.Sprintf("%x", sha256.Sum256([]byte(content)))))
	if err != nil || len(cached) != 1 {
		t.Fatalf("the cache has %v: %v", cached, err)
	}
	must(t, os.Chmod(cached[0], 0o600))
	must(t, os.WriteFile(cached[0], []byte(strings.ToUpper(content[:9])+"?"+content[10:]), 0o600))
	expectSent("third", true)
}

func TestArchiveComesFromAURLOnlyWithItsHash(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a")
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	must(t, archive.WriteHeader(&tar.Header{Name: "app-1/bin/run", Mode: 0o755, Size: 2}))
	_, err := archive.Write([]byte("hi"))
	must(t, err)
	must(t, archive.Close())
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		_, _ = w.Write(packed.Bytes())
	}))
	defer server.Close()
	extract := func(code int, hash, want string) {
		t.Helper()
		got := f.run("a", "archive.extracted", f.path("srv", "app"), "strip_components=1",
			"source="+server.URL+"/app.tar", "source_hash="+hash).record(code).Minions["a"].Return
		if !strings.Contains(string(got), want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	extract(1, "", "source_hash: it is missing")
	extract(1, strings.Repeat("0", 64), "and not 0000")
	hash := fmt.Sprintf("sha256=%x", sha256.Sum256(packed.Bytes()))
	extract(0, hash, "new folder")
	f.expectFile("srv/app/bin/run", "hi")
	extract(0, hash, `"changed": false`)
	if got := requests.Load(); got != 2 {
		t.Errorf("the archive was downloaded %d times", got)
	}
}

func TestFetchGoesOnAfterARestartOfTheMasterAndIsOnlyForItsUser(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.retryQuickly()
	link := f.behind("a")
	f.addUser("other", "--role", "admin")
	content := randomText(4 << 20)
	log := f.write("app.log", content)
	link.slow(mbit/2, 0)
	fetch := f.brine("fetch", "a", log, f.path("out"), "--out", "record")
	eventually(t, "a part has come", func() bool { return link.toMaster.bytes() > len(content)/32 })
	jid := f.awaitJob("the fetch runs", func(*bus.Record) bool { return true }).JID
	ask := fmt.Sprintf(`{"jid": %q, "minion": "a", "piece": {"offset": 0, "length": 1024}}`, jid)
	reply, err := f.connectAs("other").Request(bus.APISubject("other", bus.VerbJobCollect), []byte(ask), patience)
	must(t, err)
	if refusal := parse[bus.Error](t, string(reply.Data)); refusal.Code != bus.CodeForbidden {
		t.Errorf("another user got %.200s", reply.Data)
	}
	// It is rotated meanwhile.
	must(t, os.Rename(log, log+".1"))
	f.write("app.log", "new")
	f.master.kill()
	link.slow(0, 0)
	f.startMaster()
	expectCounts(t, fetch.record(0), "1 ok")
	f.expectFile(filepath.Join("out", "a", log), content)
}
