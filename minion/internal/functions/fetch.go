package functions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/transfer"
	"github.com/brine/brine/minion/internal/offer"
)

func init() {
	define(batch.Fetch, InAgent, "Offer files to `brine fetch`, and return how many it has taken.", fetch)
}

// collectTime is how long an offer waits for its client's next request, which is longer than a failover takes.
const collectTime = time.Minute

// A Collector is the client of a fetch, as the function sees it.
type Collector interface {
	// Requests says that the offer is ready, and returns the client's orders from then on.
	Requests() <-chan bus.Order
	Send(transfer.Piece)
}

type fetchArgs struct {
	Path     string `arg:"path,required"`
	MaxFiles int    `arg:"max_files,keyword"`
	MaxSize  string `arg:"max_size,keyword"`
}

type fetched struct {
	Files int   `json:"files"`
	Bytes int64 `json:"bytes"`
	// Skipped are no plain files.
	Skipped []string `json:"skipped,omitempty"`
	Errors  []string `json:"errors,omitempty"`
}

func fetch(ctx context.Context, env Env, args fetchArgs) (Result, error) {
	size, err := parseSize("max_size", cmp.Or(args.MaxSize, "1GiB"))
	switch {
	case err != nil:
		return Result{}, err
	case !filepath.IsAbs(args.Path):
		return Result{}, fmt.Errorf("path: %.200q is not absolute; write one like /var/log/app/*.log", args.Path)
	case args.MaxFiles < 0 || args.MaxFiles > bus.MaxFetchFiles:
		return Result{}, fmt.Errorf("max_files: write a number up to %d", bus.MaxFetchFiles)
	case env.SudoUser != "":
		return Result{}, errors.New("it reads as the minion's user, so it cannot go through sudo; drop that executor")
	}
	bounded, done := env.bounded(ctx, math.MaxInt64)
	defer done()
	o, err := offer.New(bounded, args.Path, offer.Limits{Files: cmp.Or(args.MaxFiles, 1000), Bytes: size})
	if err == nil {
		defer o.Close()
		err = serveOffer(bounded, env.Collector, o)
	}
	if err != nil {
		return Result{}, cmp.Or(ctx.Err(), err)
	}
	result := Result{Return: fetched{len(o.Files), o.Bytes, o.Skipped, o.Faults}}
	if len(o.Faults) > 0 {
		result.Retcode = 1
	}
	return result, nil
}

// serveOffer succeeds only once the client has said that it has every file, whole.
func serveOffer(ctx context.Context, client Collector, o *offer.Offer) error {
	requests := client.Requests()
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(collectTime):
			return fmt.Errorf("nobody has taken the files for %s; use `brine fetch`, and let it finish", collectTime)
		case order := <-requests:
			if order.Fault != "" {
				return errors.New(order.Fault)
			}
			if order.Piece == nil {
				return nil
			}
			piece := *order.Piece
			piece.Data = make([]byte, piece.Length)
			if _, err := o.ReadAt(piece.Data, piece.Offset); err != nil {
				return err
			}
			client.Send(piece)
		}
	}
}
