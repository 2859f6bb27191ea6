package cli

import (
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
)

func fetchCommand() *cobra.Command {
	cmd := command("fetch TARGET PATH-GLOB DIR", "Copy files from minions to DIR/<id>/<path>",
		"brine fetch 'web*' '/var/log/nginx/*.log' logs", 3, 3)
	flags := targetFlags(cmd.Flags())
	spec := batch.Spec{Batch: "10"}
	cmd.Flags().FuncP("batch-size", "b", "fetch from `N` minions at once (default 10)", parseInto(&spec.Batch))
	cmd.Flags().Func("deadline", "fail a minion that takes longer than this `time`", parseInto(&spec.Deadline))
	f := &fetcher{running: map[string]func(){}, taken: map[string]bool{}}
	cmd.Flags().IntVar(&f.MaxFiles, "max-files", 1000, "fail a minion on which more than `N` files match")
	size := cmd.Flags().String("max-size", "1GiB", "fail a minion whose files come to more than this `size`")
	s := starter{view: viewFlags(cmd), sink: f}
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		maxBytes, err := humanize.ParseBytes(*size)
		switch _, malformed := path.Match(args[1], ""); {
		case err != nil || maxBytes == 0 || maxBytes > math.MaxInt64/2:
			return usage("--max-size: %.40q is not a size; write one like 500MB or 2GiB", *size)
		case f.MaxFiles < 1 || f.MaxFiles > bus.MaxFetchFiles:
			return usage("--max-files: write a number from 1 to %d", bus.MaxFetchFiles)
		case !path.IsAbs(args[1]) || malformed != nil:
			return usage("%.80q is not an absolute path or a glob of them; write it like '/var/log/app/*.log'", args[1])
		}
		spec.Target = args[:1]
		spec.Fun = batch.Fetch
		spec.Kwarg = map[string]any{"path": args[1], "max_files": f.MaxFiles, "max_size": fmt.Sprint(maxBytes)}
		spec.RequestID = rand.Text()
		if err := flags.apply(&spec); err != nil {
			return err
		}
		if err := makeOutputDir(args[2]); err != nil {
			return err
		}
		f.Dir = args[2]
		f.MaxBytes = int64(maxBytes)
		f.client = c
		f.begin = func() (context.Context, func()) { return context.WithCancel(ctx) }
		submit := func(ctx context.Context) (bus.RunReply, error) { return c.Submit(ctx, spec) }
		return s.start(ctx, c, spec.RequestID, submit)
	})
	return cmd
}

// A fetcher takes the files of each minion for as long as that holds a slot.
type fetcher struct {
	client.Collection
	client *client.Client
	begin  func() (_ context.Context, stop func())
	// running has the function that stops each collection.
	running map[string]func()
	tasks   sync.WaitGroup

	mu    sync.Mutex
	taken map[string]bool
}

func (f *fetcher) update(u client.Update) {
	for _, id := range u.Minions {
		isRunning := u.Record.Minions[id].Outcome == batch.Running
		if stop := f.running[id]; stop != nil && !isRunning {
			stop()
			delete(f.running, id)
		} else if stop == nil && isRunning {
			what := f.Collection
			what.JID = u.Record.JID
			what.Minion = id
			ctx, stop := f.begin()
			f.running[id] = stop
			f.tasks.Go(func() { f.collect(ctx, what) })
		}
	}
}

func (f *fetcher) collect(ctx context.Context, what client.Collection) {
	fault := f.client.Collect(ctx, what)
	f.mu.Lock()
	f.taken[what.Minion] = fault == nil
	f.mu.Unlock()
	for ctx.Err() == nil { // The minion's end shows that it has heard.
		_ = f.client.EndCollect(ctx, what, fault)
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
}

// close does not take a minion's word that its files are here.
func (f *fetcher) close(record *bus.Record) error {
	for _, stop := range f.running {
		stop()
	}
	f.tasks.Wait()
	var missing []string
	for id, m := range record.Minions {
		if m.Outcome == batch.OK && !f.taken[id] {
			missing = append(missing, id)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	slices.SortFunc(missing, batch.CompareIDs)
	return fmt.Errorf("no files have come from %s, which said ok; see whether a module there is named fetch",
		target.Names(missing))
}
