package broker

import (
	"crypto/tls"
	"fmt"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/rs/zerolog"
)

// limitClients keeps a crowd of connections from starving the master of descriptors or of time.
func limitClients(opts *server.Options, g *gate, log zerolog.Logger) {
	limit := syscall.Rlimit{Cur: 1 << 20}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // It fails only for a bad argument.
	descriptors := int(min(limit.Cur, 1<<20))
	// One share is for the store, which fails if it cannot open a file. The
	// other is for the master's own connections, which count against MaxConn too.
	share := min(descriptors/4, 512)
	opts.MaxConn = descriptors - share
	full := fmt.Errorf("the master may hold %d descriptors, and has no more to spare; raise its limit", descriptors)
	log = log.Sample(&zerolog.BurstSampler{Burst: 1, Period: time.Minute})

	var handshakes sync.Mutex
	opts.TLSConfig.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
		// Handshakes pass one at a time, each behind all other work that is ready. Thousands at once
		// would fill Go's run queue, and the routes' pings and the journal would wait for seconds at every step.
		handshakes.Lock()
		defer handshakes.Unlock()
		runtime.Gosched()
		if g.server.NumClients() > descriptors-2*share {
			log.Error().Err(full).Msg("refusing connections")
			return nil, full
		}
		return nil, nil
	}
}
