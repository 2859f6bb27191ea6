// Package ledger is a minion's memory of what it has run, and the last guard
// against running anything twice.
//
// An execution is open from before it starts until the master has stored its
// result. Then it is settled, and its result is kept for a while in case the
// master asks again. Then only a tombstone is kept, and at last only the
// horizon: the newest execution to have been forgotten. Whatever is not newer
// than that counts as having run.
package ledger

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/brine/brine/bus"
)

const format = 1

var (
	bucketMeta       = []byte("meta")
	bucketOpen       = []byte("open")
	bucketSettled    = []byte("settled")
	bucketTombstones = []byte("tombstones")

	allBuckets = [][]byte{bucketMeta, bucketOpen, bucketSettled, bucketTombstones}

	keyFormat       = []byte("format")
	keyAgent        = []byte("agent")
	keyFileIdentity = []byte("place")
	keyHorizon      = []byte("horizon")
	keyUsage        = []byte("usage")
)

// Limits bound what a ledger keeps of settled executions.
type Limits struct {
	Results, ResultBytes, Tombstones int
	// RecentTombstones is the limit while the oldest is of a job that may still be running.
	RecentTombstones int `json:"-"`
}

// DefaultLimits are a minion's.
var DefaultLimits = Limits{Results: 1000, ResultBytes: 64 << 20, Tombstones: 50_000, RecentTombstones: 1_000_000}

// An Entry is what is known of one execution.
type Entry struct {
	Execution bus.Execution `json:"execution"`
	State     bus.State     `json:"state"`
	// Agent and Dispatch, who started it and with what, are kept while it runs.
	Agent    string        `json:"agent,omitempty"`
	Dispatch *bus.Dispatch `json:"dispatch,omitempty"`
	// BootID and Began, the agent's clock, are kept from before a reboot.
	BootID string        `json:"boot_id,omitempty"`
	Began  time.Duration `json:"began,omitempty"`
	// Result has a Size in place of a return that is too large to be sent unasked.
	Result *bus.Result `json:"result,omitempty"`
	// ReturnSum is the checksum of such a return.
	ReturnSum uint32 `json:"return_crc,omitempty"`
}

// A Ledger is safe for concurrent use. While it is open, its folder is locked.
type Ledger struct {
	db     *bbolt.DB
	dir    string
	limits Limits
	agent  string
	// Forgot says that the ledger lacks writes that it has made, and so has taken a new name for its agent.
	Forgot bool

	mu      sync.Mutex
	settled []bus.Execution // Not written yet.
	// newest is at least the highest key that the file has, or has had. Nearly every dispatch has a higher one.
	newest string
}

// Open opens or makes the ledger in dir.
func Open(dir string, limits Limits) (*Ledger, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("%w; choose a folder that this user can write with --data-dir", err)
	}
	l := &Ledger{dir: dir, limits: limits}
	if err := l.guard(l.openFile); err != nil {
		return nil, err
	}
	err := l.view(l.check)
	if err == nil {
		err = l.update(l.prepare)
	}
	if err == nil {
		err = SyncDir(dir)
	}
	if err != nil {
		return nil, errors.Join(err, l.db.Close())
	}
	return l, nil
}

func (l *Ledger) path() string { return filepath.Join(l.dir, "ledger.db") }

func (l *Ledger) openFile() (err error) {
	l.db, err = bbolt.Open(l.path(), 0o600, &bbolt.Options{Timeout: 200 * time.Millisecond})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return fmt.Errorf("another process holds the data folder %s; stop it, or choose another with --data-dir", l.dir)
	}
	if _, ofSystem := errors.AsType[*fs.PathError](err); ofSystem {
		return fmt.Errorf("%w; check the file's owner, and the disk", err)
	}
	if err != nil {
		return l.damaged(err)
	}
	l.db.AllocSize = 256 << 10
	return nil
}

func (l *Ledger) prepare(tx *bbolt.Tx) error {
	for _, name := range allBuckets {
		if _, err := tx.CreateBucketIfNotExists(name); err != nil {
			return err
		}
	}
	meta := tx.Bucket(bucketMeta)
	l.newest = string(meta.Get(keyHorizon))
	for _, name := range [][]byte{bucketOpen, bucketSettled, bucketTombstones} {
		last, _ := tx.Bucket(name).Cursor().Last()
		l.newest = max(l.newest, string(last))
	}
	identity := fileIdentity(l.db.Path())
	l.agent = string(meta.Get(keyAgent))
	l.Forgot = l.isBelowWatermark(tx)
	if l.Forgot || identity == "" || identity != string(meta.Get(keyFileIdentity)) {
		l.agent = rand.Text()[:16]
	}
	return errors.Join(
		meta.Put(keyFormat, []byte(strconv.Itoa(format))),
		meta.Put(keyAgent, []byte(l.agent)),
		meta.Put(keyFileIdentity, []byte(identity)),
		os.MkdirAll(filepath.Join(l.dir, "returns"), 0o700),
	)
}

// checkFormat takes a new ledger, which has no bucket yet, and a ledger of any format up to this release's.
func checkFormat(meta *bbolt.Bucket) error {
	if meta == nil {
		return nil
	}
	stored, err := strconv.Atoi(string(meta.Get(keyFormat)))
	if err != nil {
		return errors.New("its format cannot be read; check the disk, and move the file away")
	}
	if stored > format {
		const text = "it is in format %d and this release reads up to format %d; upgrade brine-minion"
		return fmt.Errorf(text, stored, format)
	}
	return nil
}

// Agent names the agent that holds the ledger. It stays the same for as long
// as the ledger provably knows all that was done under that name: in the very
// same file, until the machine reboots. A copy of the folder gets a new one.
func (l *Ledger) Agent() string { return l.agent }

// Close writes what is outstanding, and unlocks the folder.
func (l *Ledger) Close() error {
	var err error
	if len(l.settled) > 0 {
		err = l.update(func(*bbolt.Tx) error { return nil })
	}
	return errors.Join(err, l.db.Close())
}

// Key names an execution in the ledger and in file names, and sorts by jid.
// The caller has checked that the execution's jid and target are valid.
func Key(x bus.Execution) string {
	key := fmt.Sprintf("%s-%d-%d", x.JID, x.Call, x.Attempt)
	if x.Target != "" { // An id may be too long for a file name.
		key += "-" + bus.Fingerprint([]byte(x.Target))[len("SHA256:"):]
	}
	return key
}

// Lookup returns what is known of an execution.
func (l *Ledger) Lookup(x bus.Execution) (Entry, error) {
	entry := Entry{Execution: x, State: bus.StateUnseen}
	key := []byte(Key(x))
	l.mu.Lock()
	isNew := string(key) > l.newest
	l.mu.Unlock()
	if isNew {
		return entry, nil
	}
	err := l.view(func(tx *bbolt.Tx) (err error) {
		for _, name := range [][]byte{bucketOpen, bucketSettled} {
			if data := tx.Bucket(name).Get(key); data != nil {
				entry, err = decodeEntry(data)
				return err
			}
		}
		if state := tx.Bucket(bucketTombstones).Get(key); state != nil {
			entry.State = bus.State(state)
		} else if string(key) <= string(tx.Bucket(bucketMeta).Get(keyHorizon)) {
			entry.State = bus.StateInterrupted
		}
		return nil
	})
	return entry, err
}

// Unsettled returns the open executions.
func (l *Ledger) Unsettled() (entries []Entry, err error) {
	err = l.view(func(tx *bbolt.Tx) error {
		return tx.Bucket(bucketOpen).ForEach(func(_, data []byte) error {
			entry, err := decodeEntry(data)
			entries = append(entries, entry)
			return err
		})
	})
	return entries, err
}

// Record syncs an open execution's state, and returns the entry as it is kept.
func (l *Ledger) Record(entry Entry) (Entry, error) {
	l.mu.Lock()
	l.newest = max(l.newest, Key(entry.Execution))
	l.mu.Unlock()
	if r := entry.Result; r != nil && len(r.Return) > bus.MaxInlineReturn {
		_, sum, err := l.WriteReturn(entry.Execution, func(w io.Writer) error {
			_, err := w.Write(r.Return)
			return err
		})
		if err != nil {
			return entry, err
		}
		entry.Result = r.Offer()
		entry.ReturnSum = sum
	}
	if entry.Dispatch != nil {
		entry.Dispatch = new(*entry.Dispatch)
		entry.Dispatch.Secrets = nil
		entry.Dispatch.Values = nil
	}
	data, err := encodeEntry(entry)
	if err != nil {
		return entry, err
	}
	return entry, l.update(func(tx *bbolt.Tx) error {
		return tx.Bucket(bucketOpen).Put([]byte(Key(entry.Execution)), data)
	})
}

// Forget drops an open execution that turned out never to start.
func (l *Ledger) Forget(x bus.Execution) error {
	return l.update(func(tx *bbolt.Tx) error { return tx.Bucket(bucketOpen).Delete([]byte(Key(x))) })
}

// Settle notes that the master has stored an execution's result. That is
// written with the next change, since losing it only repeats the report.
func (l *Ledger) Settle(x bus.Execution) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.settled = append(l.settled, x)
}

func (l *Ledger) update(change func(*bbolt.Tx) error) error {
	l.mu.Lock()
	settled := l.settled
	l.settled = nil
	l.mu.Unlock()
	return l.guard(func() error {
		return l.db.Update(func(tx *bbolt.Tx) error {
			if err := l.settle(tx, settled); err != nil {
				return err
			}
			if err := change(tx); err != nil {
				return err
			}
			reached := watermarkOf(tx)
			tx.OnCommit(func() { l.note(reached) })
			return nil
		})
	})
}

func (l *Ledger) view(read func(*bbolt.Tx) error) error {
	return l.guard(func() error { return l.db.View(read) })
}
