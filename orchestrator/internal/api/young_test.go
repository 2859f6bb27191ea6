package api

import (
	"fmt"
	"testing"

	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/journal"
)

func TestAYoungJobIsKeptWholeOrNotAtAll(t *testing.T) {
	var s Server
	write := func(subject string, size int) {
		s.Stored([]journal.Write{{Subject: subject, Data: make([]byte, size)}})
	}
	expect := func(jid, want string) {
		t.Helper()
		got := "the journal"
		if kept, is := s.records(jid).(history); is {
			got = ""
			for record, err := range kept.Read(t.Context(), jobs.LogSubject(jid), 0) {
				if err != nil {
					t.Fatal(err)
				}
				got += fmt.Sprint(len(record.Data), ";")
			}
		}
		if got != want {
			t.Errorf("the log of job %s is %q, want %q", jid, got, want)
		}
	}
	for _, jid := range []string{"small", "large", "closed"} {
		write("job."+jid+".new._._", 100)
		write(jobs.LogSubject(jid), 1)
	}
	write(jobs.LogSubject("large"), maxYoungJob)
	write(jobs.EndSubject("closed"), 1)
	write("audit.1", 1)
	for _, jid := range []string{"small", "large", "closed", "inherited"} {
		write(jobs.LogSubject(jid), 2)
		expect(jid, map[bool]string{true: "1;2;", false: "the journal"}[jid == "small"])
	}
	for i := range maxYoung / maxYoungJob {
		write(fmt.Sprintf("job.%d.new._._", i), maxYoungJob)
	}
	expect("0", "")
	expect(fmt.Sprint(maxYoung/maxYoungJob-1), "the journal")
}
