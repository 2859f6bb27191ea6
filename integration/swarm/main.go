// Command swarm runs many real agents in one process, each with its own key,
// ledger and TLS connection, to load a master as a fleet would.
//
//	swarm --master HOST:PORT --minions N --data-dir D [--prefix P] [--light]
//
// An agent holds two file descriptors, so a large fleet takes several swarms,
// each with its own prefix. They join a master that accepts every key, or with BRINE_TOKEN.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/brine/brine/minion"
)

func main() {
	master := flag.String("master", "", "the masters' `addresses`, with commas between them")
	minions := flag.Int("minions", 0, "run `N` agents")
	dataDir := flag.String("data-dir", "", "give each a folder in this `folder`")
	prefix := flag.String("prefix", "swarm", "start their ids with this `text`")
	isLight := flag.Bool("light", false, "run light agents, which only answer test.ping and need no folder")
	flag.Parse()
	if err := run(*master, *minions, *dataDir, *prefix, *isLight); err != nil {
		fmt.Fprintln(os.Stderr, "swarm:", err)
		os.Exit(1)
	}
}

func run(master string, minions int, dataDir, prefix string, isLight bool) error {
	if master == "" || minions < 1 || dataDir == "" && !isLight || flag.NArg() > 0 {
		return errors.New("write `swarm --master HOST:PORT --minions N --data-dir D`, with N from 1")
	}
	each := uint64(2)
	if isLight {
		each = 1
	}
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err == nil && each*uint64(minions)+100 > files.Cur {
		return fmt.Errorf("a process may hold %d descriptors, which is enough for %d agents; "+
			"run several swarms, each with its own --prefix",
			files.Cur, (files.Cur-100)/each)
	}
	debug.SetMaxThreads(max(10_000, 2*minions)) // Each may be waiting for the disk.
	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, fail := context.WithCancelCause(interrupted)
	defer fail(nil)
	log := zerolog.New(os.Stderr).Level(zerolog.WarnLevel).With().Timestamp().Logger().
		Sample(&zerolog.BurstSampler{Burst: 5, Period: 10 * time.Second})

	var agents sync.WaitGroup
	for i := 0; i < minions && ctx.Err() == nil; i++ {
		id := fmt.Sprintf("%s%0*d", prefix, len(strconv.Itoa(minions)), i+1)
		if isLight { // It ends with the process.
			go func() { fail(runLight(ctx, id, master)) }()
			continue
		}
		agents.Go(func() {
			fail(minion.Run(ctx, minion.Config{
				Masters:   []string{master},
				ID:        id,
				DataDir:   filepath.Join(dataDir, id),
				Token:     os.Getenv("BRINE_TOKEN"),
				Log:       log,
				Throwaway: true,
			}))
		})
		time.Sleep(time.Millisecond) // They share one disk, where a fleet has one each.
	}
	<-ctx.Done()
	agents.Wait()
	if interrupted.Err() != nil {
		return nil
	}
	return context.Cause(ctx)
}
