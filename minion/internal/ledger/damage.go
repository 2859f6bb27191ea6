package ledger

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"runtime/debug"

	"go.etcd.io/bbolt"

	"github.com/brine/brine/bus"
)

// bbolt has a checksum only for its first two pages, and panics at much other damage. This file adds the rest.

// sumPrefix begins an entry, and is followed by the checksum of all after its comma. The first release wrote none.
const sumPrefix = `{"crc":"`

func withSum(rest []byte) []byte {
	return append(fmt.Appendf(nil, `%s%08x",`, sumPrefix, crc32.ChecksumIEEE(rest)), rest...)
}

func encodeEntry(entry Entry) ([]byte, error) {
	data, err := bus.Encode(entry)
	if err != nil {
		return nil, err
	}
	return withSum(data[len("{"):]), nil
}

func decodeEntry(data []byte) (entry Entry, err error) {
	_, rest, _ := bytes.Cut(data, []byte(","))
	if bytes.HasPrefix(data, []byte(sumPrefix)) && !bytes.Equal(data, withSum(rest)) {
		return entry, errors.New("an entry does not match its checksum")
	}
	err = bus.Decode(data, &entry)
	return entry, err
}

func (l *Ledger) damaged(cause any) error {
	const text = "%s is damaged (%.200v); check the disk, move the file away, and start the minion again"
	return fmt.Errorf(text, l.path(), cause)
}

// guard turns a panic of bbolt into an error, also one from reading past the end of the file.
func (l *Ledger) guard(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = l.damaged(cause)
		}
	}()
	return use()
}

// check reads the whole ledger. It removes each large return that is damaged, which the master is then told is lost.
func (l *Ledger) check(tx *bbolt.Tx) error {
	if info, err := os.Stat(l.path()); err != nil || info.Size() < tx.Size() {
		return l.damaged("it has been cut short")
	}
	if err := l.checkPages(tx); err != nil {
		return l.damaged(err)
	}
	if err := checkFormat(tx.Bucket(bucketMeta)); err != nil {
		return fmt.Errorf("%s: %w", l.path(), err)
	}
	buckets := 0
	err := tx.ForEach(func(name []byte, bucket *bbolt.Bucket) error {
		buckets++
		var last []byte
		return bucket.ForEach(func(key, value []byte) error {
			if bytes.Compare(key, last) <= 0 || bucket.Get(key) == nil {
				return errors.New("its keys are out of order")
			}
			last = key
			return l.checkValue(string(name), string(key), value)
		})
	})
	if err == nil && buckets > 0 {
		err = checkBuckets(tx)
	}
	if err != nil {
		return l.damaged(err)
	}
	return nil
}

func checkBuckets(tx *bbolt.Tx) error {
	for _, name := range allBuckets {
		if tx.Bucket(name) == nil {
			return fmt.Errorf("its part %q is missing", name)
		}
	}
	_, err := usage(tx)
	return err
}

func (l *Ledger) checkValue(bucket, key string, value []byte) error {
	switch bucket {
	case string(bucketOpen), string(bucketSettled):
		entry, err := decodeEntry(value)
		if err != nil || Key(entry.Execution) != key {
			return cmp.Or(err, errors.New("an entry is under another's key"))
		}
		l.dropReturnIfDamaged(entry)
	case string(bucketTombstones):
		if state := bus.State(value); state != bus.StateInterrupted && state != bus.StateWithdrawn {
			return errors.New("a tombstone cannot be read")
		}
	}
	return nil
}

// If the page that names its last transaction is damaged, bbolt goes back to the one before in silence. Other
// damage hides entries. So the ledger keeps a watermark in a file of its own. That file needs no sync, since
// the ledger vouches for what it lacks only until the machine reboots.

// A watermark is the number of the last transaction, and how many executions were open after it.
type watermark struct{ Transaction, Open int64 }

func watermarkOf(tx *bbolt.Tx) watermark {
	w := watermark{Transaction: int64(tx.ID())}
	cursor := tx.Bucket(bucketOpen).Cursor()
	for key, _ := cursor.First(); key != nil; key, _ = cursor.Next() {
		w.Open++
	}
	return w
}

func (l *Ledger) watermarkPath() string { return filepath.Join(l.dir, "ledger.watermark") }

func (l *Ledger) note(w watermark) {
	file, err := os.OpenFile(l.watermarkPath(), os.O_WRONLY|os.O_CREATE, 0o600)
	if err == nil { // A watermark that stays behind only checks less.
		_ = binary.Write(file, binary.BigEndian, w)
		_ = file.Close()
	}
}

// isBelowWatermark is for the first transaction that writes.
func (l *Ledger) isBelowWatermark(tx *bbolt.Tx) bool {
	var noted watermark
	data, _ := os.ReadFile(l.watermarkPath()) // The first release kept none.
	if _, err := binary.Decode(data, binary.BigEndian, &noted); err != nil {
		return false
	}
	found := watermarkOf(tx)
	last := found.Transaction - 1
	return last < noted.Transaction || last == noted.Transaction && found.Open < noted.Open
}
