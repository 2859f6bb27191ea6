package ledger

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/brine/brine/bus/transfer"
)

const sampleCalls = 40

// sampleLedger returns a folder whose ledger has open, settled and forgotten executions, and its agent's name.
func sampleLedger(t *testing.T) (dir, agent string) {
	dir = t.TempDir()
	l := open(t, dir, Limits{Results: 10, ResultBytes: 1 << 20, Tombstones: 100})
	for n := range sampleCalls {
		finish(t, l, n, 500)
		if n < sampleCalls-10 {
			l.Settle(execution(n))
		}
	}
	must(t, l.Close())
	return dir, l.Agent()
}

func TestDamagedLedgerIsRefusedOrStillKnowsWhatIsOpen(t *testing.T) {
	dir, _ := sampleLedger(t)
	intact, err := os.ReadFile(filepath.Join(dir, "ledger.db"))
	must(t, err)
	watermark, err := os.ReadFile(filepath.Join(dir, "ledger.watermark"))
	must(t, err)
	used := len(bytes.TrimRight(intact, "\x00"))
	verdicts := map[string]int{}
	for seed := range uint64(600) {
		r := rand.New(rand.NewPCG(seed, 0))
		data := bytes.Clone(intact)
		page := r.IntN(used) / os.Getpagesize() * os.Getpagesize()
		switch seed % 4 {
		case 0:
			data[r.IntN(used)] ^= 1 << r.IntN(8)
		case 1: // Most of a page's structure is at its start.
			data[page+r.IntN(80)] ^= 1 << r.IntN(8)
		case 2:
			clear(data[page:][:512])
		default:
			data = data[:r.IntN(used)]
		}
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, "ledger.db"), data, 0o600))
		must(t, os.WriteFile(filepath.Join(dir, "ledger.watermark"), watermark, 0o600))
		verdict, err := judgeDamaged(dir)
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		verdicts[verdict]++
	}
	if len(verdicts) != 3 {
		t.Errorf("the verdicts are %v", verdicts)
	}
}

func judgeDamaged(dir string) (verdict string, err error) {
	l, err := Open(dir, DefaultLimits)
	if err != nil && strings.Contains(err.Error(), "move the file away") {
		return "refused", nil
	}
	if err != nil {
		return "", err
	}
	defer func() { _ = l.Close() }()
	if l.Forgot {
		return "forgot", nil
	}
	for n := sampleCalls - 10; n < sampleCalls; n++ {
		entry, err := l.Lookup(execution(n))
		if err != nil || entry.Result == nil || string(entry.Result.Return) != `"`+strings.Repeat("x", 500)+`"` {
			return "", fmt.Errorf("execution %d is %+v (%w)", n, entry, err)
		}
	}
	return "intact", nil
}

func TestLedgerThatLacksItsLastWriteTakesANewName(t *testing.T) {
	dir, agent := sampleLedger(t)
	path := filepath.Join(dir, "ledger.db")
	earlier, err := os.ReadFile(path)
	must(t, err)
	l := open(t, dir, DefaultLimits)
	finish(t, l, sampleCalls, 1)
	must(t, l.Close())
	must(t, os.WriteFile(path, earlier, 0o600))
	if l := open(t, dir, DefaultLimits); !l.Forgot || l.Agent() == agent {
		t.Error("it still vouches for what it lacks")
	}
}

func TestDamagedReturnIsLostAndNotSent(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, DefaultLimits)
	finish(t, l, 1, 100<<10)
	finish(t, l, 2, 100<<10)
	must(t, l.Close())
	must(t, os.WriteFile(l.returnPath(execution(1)), []byte(`"`+strings.Repeat("y", 100<<10)+`"`), 0o600))
	l = open(t, dir, DefaultLimits)
	piece := transfer.Piece{Length: 10}
	if data, err := l.ReadReturn(execution(1), piece); err == nil {
		t.Errorf("it reads %q", data)
	}
	_, err := l.ReadReturn(execution(2), piece)
	must(t, err)
}

func FuzzDamagedLedger(f *testing.F) {
	f.Add(uint16(4<<12+8), []byte{branchPage})
	f.Add(uint16(5<<12), make([]byte, 64))
	f.Fuzz(func(t *testing.T, offset uint16, garbage []byte) {
		dir, _ := sampleLedger(t)
		file, err := os.OpenFile(filepath.Join(dir, "ledger.db"), os.O_WRONLY, 0)
		must(t, err)
		_, err = file.WriteAt(garbage, int64(offset))
		must(t, errors.Join(err, file.Close()))
		if l, err := Open(dir, DefaultLimits); err == nil {
			must(t, l.Close())
		} else if !strings.Contains(err.Error(), "; ") {
			t.Errorf("no remedy is named in %q", err)
		}
	})
}
