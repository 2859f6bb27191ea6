package ledger

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"time"

	"go.etcd.io/bbolt"

	"github.com/brine/brine/bus"
)

// settle moves executions out of the open ones, and drops the oldest of what exceeds the limits.
func (l *Ledger) settle(tx *bbolt.Tx, executions []bus.Execution) error {
	if len(executions) == 0 {
		return nil
	}
	meta := tx.Bucket(bucketMeta)
	open := tx.Bucket(bucketOpen)
	used, err := usage(tx)
	if err != nil {
		return err
	}
	for _, x := range executions {
		key := []byte(Key(x))
		data := bytes.Clone(open.Get(key))
		if data == nil {
			continue
		}
		_, size, err := measure(data)
		err = errors.Join(err, tx.Bucket(bucketSettled).Put(key, data), open.Delete(key))
		if err != nil {
			return err
		}
		used.Results++
		used.ResultBytes += size
	}
	if err := errors.Join(l.dropResults(tx, &used), l.dropTombstones(tx, &used)); err != nil {
		return err
	}
	data, err := bus.Encode(used)
	return errors.Join(err, meta.Put(keyUsage, data))
}

// usage returns how much of its limits the ledger uses.
func usage(tx *bbolt.Tx) (used Limits, err error) {
	if data := tx.Bucket(bucketMeta).Get(keyUsage); data != nil {
		err = bus.Decode(data, &used)
	}
	return used, err
}

func measure(data []byte) (entry Entry, size int, err error) {
	entry, err = decodeEntry(data)
	if entry.Result != nil {
		size = entry.Result.Size
	}
	return entry, size + len(data), err
}

func (l *Ledger) dropResults(tx *bbolt.Tx, used *Limits) error {
	settled := tx.Bucket(bucketSettled)
	for used.Results > l.limits.Results || used.ResultBytes > l.limits.ResultBytes {
		key, data := settled.Cursor().First()
		if key == nil {
			return l.damaged("it counts results that it does not have")
		}
		entry, size, err := measure(data)
		state := bus.StateInterrupted // It ran, and its result is gone.
		if entry.State == bus.StateWithdrawn {
			state = entry.State
		}
		err = errors.Join(err, tx.Bucket(bucketTombstones).Put(key, []byte(state)), settled.Delete(key))
		if err != nil {
			return err
		}
		if entry.Result != nil && entry.Result.Size > 0 {
			tx.OnCommit(func() { _ = os.Remove(l.returnPath(entry.Execution)) })
		}
		used.Results--
		used.ResultBytes -= size
		used.Tombstones++
	}
	return nil
}

// recentJobs is for how long a job may still have calls to come. The keys of one job are not in the order of time,
// and a job may be overtaken. So a horizon that has reached a job would pass for calls that have not run.
const recentJobs = 7 * 24 * time.Hour

// jidBefore returns the start of a jid that is so much older than a key's. It reads no clock.
func jidBefore(key []byte, age time.Duration) string {
	const layout = "20060102150405"
	at, _ := time.Parse(layout, fmt.Sprintf("%.14s", key)) // A jid that is no time makes every job recent.
	return at.Add(-age).Format(layout)
}

func (l *Ledger) dropTombstones(tx *bbolt.Tx, used *Limits) error {
	meta := tx.Bucket(bucketMeta)
	tombstones := tx.Bucket(bucketTombstones)
	newest, _ := tombstones.Cursor().Last()
	recentFrom := jidBefore(newest, recentJobs)
	for ; used.Tombstones > l.limits.Tombstones; used.Tombstones-- {
		key, _ := tombstones.Cursor().First()
		if string(key) >= recentFrom && used.Tombstones <= l.limits.RecentTombstones {
			break
		}
		horizon := max(string(key), string(meta.Get(keyHorizon)))
		if err := errors.Join(meta.Put(keyHorizon, []byte(horizon)), tombstones.Delete(key)); err != nil {
			return err
		}
	}
	return nil
}
