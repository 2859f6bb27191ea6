package client

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/transfer"
)

// A Collection is what to take of one minion's offer in a fetch.
type Collection struct {
	JID, Minion string
	// Dir gets a folder with the minion's id, and the files go under that by their paths.
	Dir string
	// MaxFiles and MaxBytes bound the offer, whatever the minion makes of the job's own limits.
	MaxFiles int
	MaxBytes int64
}

// Collect takes the files of a minion whose call is running in a fetch of this user. A file appears only once it is
// whole and has its SHA-256. It waits for a minion that is not ready or out of reach, until the context ends.
// The caller then ends the minion's call with [Client.EndCollect].
func (c *Client) Collect(ctx context.Context, what Collection) error {
	if err := target.CheckID(what.Minion); err != nil {
		return err
	}
	data, err := c.pieceOf(what, 0)(ctx, transfer.Piece{Length: bus.FetchHeaderSize})
	if err != nil {
		return err
	}
	var header bus.FetchHeader
	err = json.Unmarshal(data, &header)
	listFits := 0 < header.List && header.List <= bus.MaxFetchList
	if err != nil || !listFits || header.Content < 0 || header.Content > what.MaxBytes {
		return errBadOffer
	}
	end := bus.FetchHeaderSize + header.List + header.Content
	ctx, stop := context.WithCancel(ctx)
	from, to := io.Pipe()
	moved := make(chan struct{})
	go func() {
		defer close(moved)
		to.CloseWithError(transfer.Move(ctx, bus.FetchHeaderSize, end, c.pieceOf(what, end), func(data []byte) error {
			_, err := to.Write(data)
			return err
		}))
	}()
	err = what.store(from, header)
	stop()
	_ = from.Close() // That ends a write under way.
	<-moved
	return err
}

var errBadOffer = errors.New("its list of files is malformed, or goes past the limits; check that minion")

// pieceOf returns the exchange of an offer. It asks again for as long as the piece is not to be had.
func (c *Client) pieceOf(what Collection, size int64) transfer.Exchange {
	return func(ctx context.Context, piece transfer.Piece) ([]byte, error) {
		request := bus.CollectRequest{JID: what.JID, Minion: what.Minion, Piece: &piece, Size: size}
		waits := backoff.NewExponentialBackOff(
			backoff.WithInitialInterval(5*time.Millisecond),
			backoff.WithMaxInterval(time.Second),
			backoff.WithMaxElapsedTime(0),
		)
		return backoff.RetryWithData(func() ([]byte, error) {
			reply, err := call[bus.CollectReply](ctx, c, bus.VerbJobCollect, request)
			switch {
			case err != nil && code(err) != bus.CodeUncertain && code(err) != bus.CodeUnavailable:
				return nil, backoff.Permanent(err)
			case reply.Piece == nil:
				return nil, transfer.ErrGone
			default:
				return reply.Piece.Data, nil
			}
		}, backoff.WithContext(waits, ctx))
	}
}

// EndCollect ends a minion's call in a fetch, and with a fault fails it. It may be lost, and may be repeated.
func (c *Client) EndCollect(ctx context.Context, what Collection, fault error) error {
	request := bus.CollectRequest{JID: what.JID, Minion: what.Minion}
	if fault != nil {
		request.Fault = fmt.Sprintf("the client could not take the files: %.1000s", fault)
	}
	_, err := call[bus.CollectReply](ctx, c, bus.VerbJobCollect, request)
	return err
}

// store reads all that follows an offer's header.
func (what Collection) store(offer io.Reader, header bus.FetchHeader) error {
	list, err := io.ReadAll(io.LimitReader(offer, header.List))
	if err != nil {
		return err
	}
	files, err := what.readList(list)
	if err != nil || !isSound(files, header.Content) {
		return errBadOffer
	}
	if !what.allowsFolders(files) {
		return errors.New("its files lie in too many folders; narrow the glob, or raise --max-files")
	}
	if len(files) == 0 {
		return nil
	}
	dir := filepath.Join(what.Dir, what.Minion)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, file := range files {
		if err := storeFetched(root, file, offer); err != nil {
			return fmt.Errorf("%.300q: %w", file.Path, err)
		}
	}
	return nil
}

// readList stops at the limit, since a short item decodes to many times its size.
func (what Collection) readList(list []byte) (files []bus.FetchedFile, err error) {
	decoder := json.NewDecoder(bytes.NewReader(list))
	if _, err := decoder.Token(); err != nil {
		return nil, err
	}
	for decoder.More() {
		var file bus.FetchedFile
		if err := decoder.Decode(&file); err != nil || len(files) == what.MaxFiles {
			return nil, errBadOffer
		}
		files = append(files, file)
	}
	return files, nil
}

const (
	// maxPath is Linux's limit.
	maxPath = 4096
	// maxDepth is the most folders above one file. An offer may have so many, and two more for each file allowed.
	maxDepth = 64
)

func isSound(files []bus.FetchedFile, content int64) bool {
	for _, file := range files {
		name := string(file.Path)
		isPlain := path.IsAbs(name) && name == path.Clean(name) && name != "/" && len(name) <= maxPath
		if !isPlain || file.Size < 0 || file.Size > content {
			return false
		}
		content -= file.Size
	}
	return content == 0
}

// allowsFolders keeps empty files from filling the disk with their folders.
func (what Collection) allowsFolders(files []bus.FetchedFile) bool {
	folders := map[string]bool{"/": true}
	for _, file := range files {
		if bytes.Count(file.Path, []byte("/")) > maxDepth {
			return false
		}
		for dir := path.Dir(string(file.Path)); !folders[dir]; dir = path.Dir(dir) {
			folders[dir] = true
		}
		if len(folders) > maxDepth+2*what.MaxFiles {
			return false
		}
	}
	return true
}

func storeFetched(root *os.Root, file bus.FetchedFile, offer io.Reader) error {
	name := string(file.Path[1:])
	if err := root.MkdirAll(path.Dir(name), 0o700); err != nil {
		return err
	}
	partial := path.Join(path.Dir(name), ".brine-"+rand.Text())
	out, err := root.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = root.Remove(partial) }() // It is gone if the rename has worked.
	hash := sha256.New()
	_, err = io.CopyN(io.MultiWriter(out, hash), offer, file.Size)
	if err := errors.Join(err, out.Close()); err != nil {
		return err
	}
	if hex.EncodeToString(hash.Sum(nil)) != file.SHA256 {
		return errors.New("its SHA-256 has changed since it was listed; fetch it again")
	}
	modified := time.Unix(file.Modified, 0)
	return errors.Join(root.Chtimes(partial, modified, modified), root.Rename(partial, name))
}
