package ledger

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	"go.etcd.io/bbolt"
)

// bbolt follows a damaged link between pages in a circle until the memory is full, and its own check does too.
// So the links are checked first. These are the parts of its file format that the check needs.
const (
	pageHeaderSize   = 16 // Its id, flags, count of elements, and count of further pages.
	elementSize      = 16
	bucketHeaderSize = 16 // Its root page, or zero if its only page follows, and a sequence.

	branchPage    = 1
	leafPage      = 2
	bucketElement = 1
)

// A pageWalk visits each page once. It panics where an offset leads outside a page.
type pageWalk struct {
	// read returns a page with its further pages.
	read func(id uint64) ([]byte, error)
	seen map[uint64]bool
}

// checkPages returns an error unless the pages in use form a tree, and none of them is listed as free.
func (l *Ledger) checkPages(tx *bbolt.Tx) error {
	file, err := os.Open(l.path())
	if err != nil {
		return err
	}
	defer file.Close()
	size := int64(l.db.Info().PageSize)
	read := func(id uint64) ([]byte, error) {
		info, err := tx.Page(int(id)) //nolint:gosec // It refuses an id that is too large.
		if err != nil || info == nil || info.Type == "free" || int64(info.OverflowCount) > tx.Size()/size {
			return nil, fmt.Errorf("page %d is linked, and not in use", id)
		}
		page := make([]byte, int64(1+info.OverflowCount)*size)
		_, err = file.ReadAt(page, int64(info.ID)*size)
		return page, err
	}
	return pageWalk{read, map[uint64]bool{}}.follow(uint64(tx.Cursor().Bucket().Root()))
}

func (w pageWalk) follow(id uint64) error {
	if w.seen[id] {
		return fmt.Errorf("page %d is linked twice", id)
	}
	w.seen[id] = true
	page, err := w.read(id)
	if err != nil {
		return err
	}
	return w.visit(page, false)
}

func (w pageWalk) visit(page []byte, inline bool) (err error) {
	order := binary.NativeEndian
	flags := order.Uint16(page[8:])
	count := int(order.Uint16(page[10:]))
	if isBranch := flags == branchPage && count > 0 && !inline; flags != leafPage && !isBranch {
		return errors.New("a page is of the wrong kind")
	}
	for i := 0; i < count && err == nil; i++ {
		element := page[pageHeaderSize+i*elementSize:]
		if flags == branchPage {
			err = w.follow(order.Uint64(element[8:]))
			continue
		}
		keyAt := order.Uint32(element[4:])
		keySize := order.Uint32(element[8:])
		valueSize := order.Uint32(element[12:])
		value := element[keyAt:][keySize:][:valueSize]
		if order.Uint32(element)&bucketElement != 0 {
			err = w.visitBucket(value, inline)
		}
	}
	return err
}

func (w pageWalk) visitBucket(value []byte, withinInline bool) error {
	if withinInline {
		return errors.New("a bucket is where none can be")
	}
	if root := binary.NativeEndian.Uint64(value); root != 0 {
		return w.follow(root)
	}
	return w.visit(value[bucketHeaderSize:], true)
}
