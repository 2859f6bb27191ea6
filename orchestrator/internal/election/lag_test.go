package election

import (
	"cmp"
	"testing"
	"time"
)

func holding(last, count uint64) map[string]Copy {
	return map[string]Copy{"JOURNAL": {Last: 9, Count: 9}, "RETURNS": {Last: last, Count: count}}
}

// lagBench judges a master beside two peers, a heartbeat at a time.
type lagBench struct {
	*testing.T
	judge LagJudge
	now   time.Time
}

func (b *lagBench) expect(want Lag, own, others map[string]Copy, current bool) {
	b.Helper()
	b.now = cmp.Or(b.now, time.Unix(1e9, 0)).Add(beatInterval)
	if got := b.judge.Judge(b.now, own, current, []Heartbeat{{Copies: others}, {Copies: others}}); got != want {
		b.Fatalf("with %v beside %v it is %q, want %q", own, others, got, want)
	}
}

func TestMasterCatchesUpOnEveryStream(t *testing.T) {
	b := &lagBench{T: t}
	b.expect(CatchingUp, nil, holding(100, 100), false)
	for last := range uint64(100) { // Whatever NATS says.
		b.expect(CatchingUp, holding(last, last), holding(100, 100), true)
	}
	b.expect(CaughtUp, holding(100, 100), holding(100, 100), true)
	for last := uint64(100); last < 200; last++ { // Under load it is always a little behind, as in an election.
		b.expect(CaughtUp, holding(last, last), holding(last+2, last+2), false)
	}
	b.now = b.now.Add(mostLag)
	b.expect(CatchingUp, holding(200, 200), holding(900, 900), true)
}

func TestEmptyMastersDoNotVouchForEachOther(t *testing.T) {
	(&lagBench{T: t}).expect(CatchingUp, nil, nil, false)
}

func TestCopyThatLacksMessagesIsDamagedAndOneThatPurgesIsNot(t *testing.T) {
	b := &lagBench{T: t}
	for count := uint64(90); count > 10; count -= 4 {
		b.expect(CaughtUp, holding(100, count-1-count%3), holding(100, count), true)
	}
	b.expect(CaughtUp, holding(100, 10), holding(100, 10), true)
	for range damagedAfter - 1 {
		b.expect(CaughtUp, holding(100, 7), holding(100, 10), true)
	}
	b.expect(Damaged, holding(100, 7), holding(100, 10), true)
}
