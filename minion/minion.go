// Package minion is the agent that runs calls on a machine.
//
// It starts no execution twice and none after its start-by time, and it keeps
// each result until the master has stored it. Commands run under a supervisor,
// so they go on when the agent stops, and the next agent delivers their results.
//
// The supervisor is the importing program itself, started under another name.
// It takes over while packages are being initialised, before main.
package minion

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/rs/zerolog"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/minion/internal/functions"
	"github.com/brine/brine/minion/internal/grains"
	"github.com/brine/brine/minion/internal/ledger"
)

// ErrConfig marks an error in a [Config] or in a file that it names.
var ErrConfig = errors.New("invalid config")

// Config is a minion's settings. Masters and DataDir are required.
type Config struct {
	// Masters are addresses, HOST, HOST:PORT or a wss:// URL; one entry may hold several, with commas.
	Masters []string `json:"master"`
	// Proxy is the URL of the HTTP proxy through which they are reached, if any.
	Proxy   string `json:"proxy,omitempty"`
	DataDir string `json:"data_dir"`
	// ID defaults to the id that the data folder enrolled with, and before that to the host name.
	ID string `json:"id"`
	// Grains is the path of a file of grains.
	Grains string `json:"grains"`
	// Token is a join token. It also pins the master's CA.
	Token string `json:"token"`
	// MasterFingerprint pins the master's CA. With neither it nor a token, the first one met is pinned.
	MasterFingerprint string `json:"master_fingerprint"`
	// MaxOutput is how many bytes are kept of each of a command's streams; 16 MiB by default.
	MaxOutput int64 `json:"max_output"`
	// MaxFileCache is how many bytes of files are kept for later jobs; 1 GiB by default, and 0 keeps none.
	MaxFileCache *int64 `json:"max_file_cache"`
	// KillGrace is how long a command has between TERM and KILL; 5 s by default.
	KillGrace batch.Duration `json:"kill_grace"`
	// PkgGrace is how long a package manager has to finish once its call is ended; 10 min by default.
	PkgGrace batch.Duration `json:"pkg_grace"`
	// RebootCommand is one shell command, or a program and its arguments; `shutdown -r now` by default.
	RebootCommand []string `json:"reboot_command"`
	// BootIDFile holds what tells one boot from the next; the kernel's by default.
	BootIDFile string `json:"boot_id_file"`
	// ModulesDir and ReturnersDir hold the operator's own functions and returners, a program each.
	ModulesDir   string `json:"modules_dir"`
	ReturnersDir string `json:"returners_dir"`

	// Throwaway says that the minion is only for trying things out. It refuses
	// to reboot, and since its folder will not be used again, kills its commands when it stops.
	Throwaway bool `json:"-"`
	// Started, if set, is called once the minion has loaded its folder, before it connects or runs any program.
	Started func() `json:"-"`
	// Log gets no arguments, outputs or secrets. The zero value logs nothing.
	Log zerolog.Logger `json:"-"`

	fallback *fallback // Set by [LastGood].
}

const largestMaxOutput = 64 << 20

// settle checks the config, and fills in its defaults.
func (c *Config) settle() error {
	addresses, err := bus.DialAddresses(c.Masters)
	if err != nil {
		return fmt.Errorf("master: %w", err)
	}
	c.Masters = addresses
	if _, err := bus.ParseProxy(c.Proxy); err != nil {
		return fmt.Errorf("proxy: %w", err)
	}
	c.MaxOutput = cmp.Or(c.MaxOutput, 16<<20)
	c.MaxFileCache = cmp.Or(c.MaxFileCache, new(int64(1<<30)))
	c.KillGrace = cmp.Or(c.KillGrace, batch.Duration(5*time.Second))
	c.PkgGrace = cmp.Or(c.PkgGrace, batch.Duration(10*time.Minute))
	_, pinned, _ := strings.Cut(c.Token, ".")
	switch err := target.CheckID(c.ID); {
	case len(c.Masters) == 0:
		return errors.New("no master is named; give one with --master HOST:PORT")
	case c.DataDir == "":
		return errors.New("no data folder is named; give one with --data-dir")
	case err != nil:
		return fmt.Errorf("id: %w", err)
	case c.MaxOutput < 0 || c.MaxOutput > largestMaxOutput:
		return fmt.Errorf("max_output: write a number of bytes up to %d", largestMaxOutput)
	case *c.MaxFileCache < 0:
		return errors.New("max_file_cache: write a number of bytes, or 0 to keep no files")
	case c.Token != "" && !isFingerprint(pinned):
		return errors.New("token: this is not a whole join token; copy one from `brine keys token`")
	case c.MasterFingerprint != "" && !isFingerprint(c.MasterFingerprint):
		return errors.New("master_fingerprint: this is not a whole fingerprint; copy it from `brine status`")
	case pinned != "" && c.MasterFingerprint != "" && pinned != c.MasterFingerprint:
		return errors.New("the token is from another master than master_fingerprint names; drop the wrong one")
	}
	c.MasterFingerprint = cmp.Or(c.MasterFingerprint, pinned)
	if slices.ContainsFunc(c.Masters, bus.IsTunnel) && c.MasterFingerprint == "" && !hasPinnedCA(c.DataDir) {
		return errors.New("a new minion needs a token to join by a ws:// or wss:// address; give it with --token")
	}
	c.BootIDFile = cmp.Or(c.BootIDFile, "/proc/sys/kernel/random/boot_id")
	switch len(c.RebootCommand) {
	case 0:
		c.RebootCommand = []string{"shutdown", "-r", "now"}
	case 1:
		c.RebootCommand = []string{"/bin/sh", "-c", c.RebootCommand[0]}
	}
	for _, path := range []*string{&c.DataDir, &c.ModulesDir, &c.ReturnersDir} {
		if *path != "" && err == nil {
			*path, err = filepath.Abs(*path)
		}
	}
	return err
}

func isFingerprint(text string) bool {
	return len(text) == len(bus.Fingerprint(nil)) && strings.HasPrefix(text, "SHA256:")
}

// An agent is one run of a minion.
type agent struct {
	cfg       Config
	log       zerolog.Logger
	ledger    *ledger.Ledger
	grains    *grains.Grains
	identity  *identity
	link      *bus.Link
	hello     greeter
	cutOff    chan string     // The names of masters that have said that they are.
	moves     backoff.BackOff // The waits before leaving such a master.
	complaint string          // Used by one dial at a time.
	tasks     sync.WaitGroup
	idIsSet   bool // By the config, so that the master cannot correct it.
	idNotice  string
	end       context.CancelCauseFunc

	mu         sync.Mutex
	executions map[bus.Execution]*execution // Running, or not yet acknowledged.
	stopping   bool
}

// newAgent reads the config and the files that it names. It writes nothing and takes no lock.
func newAgent(cfg Config) (a *agent, err error) {
	a = &agent{
		idIsSet:    cfg.ID != "",
		executions: map[bus.Execution]*execution{},
		cutOff:     make(chan string, 4),
		moves:      doubling(firstMove, longestMove, moveJitter),
	}
	kept, err := readKeptID(cfg.DataDir)
	if err != nil {
		cfg.Log.Warn().Err(err).Msg("the id that this minion enrolled with is not known")
	}
	host, _ := os.Hostname() // An empty id is refused below.
	cfg.ID, a.idNotice = kept.choose(cfg.ID, host, thisMachine())
	if err := cfg.settle(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrConfig, err)
	}
	a.cfg = cfg
	a.log = cfg.Log.With().Str("id", cfg.ID).Logger()
	setPath := filepath.Join(cfg.DataDir, "grains.json")
	if cfg.fallback == nil {
		a.grains, err = grains.Load(cfg.ID, cfg.Grains, setPath)
	} else {
		a.grains, err = grains.LoadOr(cfg.fallback.grains, cfg.ID, cfg.Grains, setPath)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrConfig, err)
	}
	return a, nil
}

// CheckConfig returns the [ErrConfig] that [Run] would. It changes nothing, and the minion may be running.
func CheckConfig(cfg Config) error {
	a, err := newAgent(cfg)
	if err == nil {
		a.explainID()
	}
	return err
}

// Run is the minion, until the context ends. It fails only if it cannot start:
// a master that is away or refuses it is tried for ever.
func Run(ctx context.Context, cfg Config) error {
	err := runAgent(ctx, cfg)
	if earlier, renamed := errors.AsType[renamedError](err); renamed {
		cfg.Log.Warn().Msgf("the host was renamed, and keeps the id %s that it enrolled with; "+
			"set id to change that", earlier.id)
		cfg.ID = earlier.id
		cfg.Started = nil
		return runAgent(ctx, cfg)
	}
	return err
}

func runAgent(ctx context.Context, cfg Config) (err error) {
	a, err := newAgent(cfg)
	if err != nil {
		return err
	}
	a.ledger, err = ledger.Open(a.cfg.DataDir, ledger.DefaultLimits)
	if err != nil {
		return err
	}
	if a.ledger.Forgot {
		a.log.Warn().Msg("the ledger lacks its last writes, so calls that were under way end as interrupted; " +
			"unless you have moved it away, check the disk")
	}
	defer func() { err = errors.Join(err, a.ledger.Close()) }()
	a.identity, err = loadIdentity(a.cfg, a.log)
	if err != nil {
		return err
	}
	a.link = bus.NewLink(a.dial, bus.Forever())
	defer a.link.Close()

	unsettled, err := a.unsettled()
	if err != nil {
		return err
	}
	a.log.Info().Str("key", a.identity.fingerprint()).Str("release", bus.Release()).Msg("minion started")
	a.explainID()
	a.keepLastGood()
	a.store().Sweep()
	a.cache().Trim()
	if fault := a.configFault(); fault != "" {
		a.log.Error().Str("fault", fault).
			Msg("running on the last good config; correct the config and restart this minion")
	}
	if cfg.Started != nil {
		cfg.Started()
	}

	work, stopWork := context.WithCancel(context.WithoutCancel(ctx))
	defer a.stop(stopWork)
	a.resume(work, unsettled)
	ctx, a.end = context.WithCancelCause(ctx)
	defer a.end(nil)
	for ctx.Err() == nil {
		if conn, err := a.link.Conn(ctx); err == nil {
			a.keepID()
			a.serve(ctx, work, conn)
		}
	}
	if earlier, renamed := errors.AsType[renamedError](context.Cause(ctx)); renamed {
		return earlier
	}
	return nil
}

// CheckCall judges a call by the built-in functions of this release, and runs nothing. It returns the name of the
// nearest function and, if the call names that very function, any fault in the arguments.
func CheckCall(call batch.Call) (nearest string, err error) {
	call, _ = call.Normalized() // As the master would. Its fault is that of the spec.
	return functions.Check(call)
}
