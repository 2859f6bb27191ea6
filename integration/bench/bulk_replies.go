package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/brine/brine/batch"
)

// benchReplies has six clients of salt-api read one job at once. The master is restarted between the job and the reads.
func benchReplies(b *bench, minions, size int) {
	address := freeAddress()
	f := b.newFleet("--http", address)
	defer f.stop()
	f.addSwarms(minions, f.address)
	text := strings.Repeat("0123456789", size/10)
	source := filepath.Join(f.dir, "text")
	check(os.WriteFile(source, []byte(text), 0o600))
	call := batch.Call{Fun: "cmd.run", Arg: []any{"cat " + source}}
	spec := batch.Spec{Target: batch.Target{"*"}, Call: call}
	check(json.Unmarshal([]byte("20"), &spec.Batch))
	jid := must(f.client.Submit(context.Background(), spec)).JID
	must(f.client.Watch(context.Background(), jid, nil))
	password := strings.TrimSpace(string(must(f.command("brine", "users", "token", "admin").Output())))
	for _, p := range f.daemons {
		p.kill()
	}
	f.startMaster()
	session := logIn(address, password)

	grown := f.master().growth()
	began := time.Now()
	replies := make([][]byte, 6)
	var readers sync.WaitGroup
	for i := range replies {
		readers.Go(func() {
			request := must(http.NewRequest(http.MethodGet, "http://"+address+"/jobs/"+jid, nil))
			request.Header.Set("X-Auth-Token", session)
			response, err := http.DefaultClient.Do(request)
			check(err)
			replies[i] = must(io.ReadAll(response.Body))
			check(response.Body.Close())
		})
	}
	readers.Wait()
	took := time.Since(began)
	for _, reply := range slices.CompactFunc(replies, bytes.Equal) {
		checkReply(reply, minions, text)
	}
	work := fmt.Sprintf("Six `GET /jobs/JID` at once, of 53 MiB in %d returns", minions)
	reportGrowth(work, grown(), 100, took)
}

func logIn(address, password string) (session string) {
	await("salt-api takes a login", func() bool {
		response, err := http.PostForm("http://"+address+"/login", url.Values{
			"username": {"admin"},
			"password": {password},
			"eauth":    {"auto"},
		})
		if err != nil {
			return false
		}
		check(response.Body.Close())
		session = response.Header.Get("X-Auth-Token")
		return session != ""
	})
	return session
}

func checkReply(data []byte, minions int, text string) {
	var reply struct {
		Return []map[string]string
		Info   []struct {
			Result map[string]struct{ Return string }
		}
	}
	if json.Unmarshal(data, &reply) != nil || len(reply.Return[0]) != minions {
		panic(fmt.Sprintf("a reply is not whole: %.500s", data))
	}
	for id, got := range reply.Return[0] {
		if got != text || reply.Info[0].Result[id].Return != text {
			panic("a reply lacks some of the return of " + id)
		}
	}
}
