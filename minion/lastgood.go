package minion

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/minion/internal/functions"
)

// A minion whose config has a fault starts with its last good one, so that the fault can be mended from the master.
// The faulty edit may have been meant to shut something out. So the minion goes only to a master that the edit still
// names, has no token, and runs none of the programs that the config names.

// ErrNoLastGood means that no minion has left a good config in the data folder.
var ErrNoLastGood = errors.New("there is no last good config")

type lastGood struct {
	Config Config `json:"config"`
	// Grains are those that its grains file had.
	Grains map[string]any `json:"grains"`
}

// A fallback is what a minion needs, beside its last good config, to run on that config.
type fallback struct {
	fault  string
	grains map[string]any
}

// LastGood returns the config with which the minion in dataDir last started well, to be run because of a fault.
// The text is that of its config file now, or nil if that exists and cannot be read. Masters that the text no longer
// names are left out, which may leave none.
func LastGood(dataDir string, text []byte, fault error) (Config, error) {
	var last lastGood
	err := readJSON(filepath.Join(dataDir, lastGoodFile), &last)
	if errors.Is(err, fs.ErrNotExist) {
		return Config{}, ErrNoLastGood
	} else if err != nil {
		return Config{}, err
	}
	cfg := last.Config
	cfg.DataDir = dataDir
	cfg.fallback = &fallback{fault: describeFault(fault), grains: last.Grains}
	if text == nil {
		return cfg, nil
	}

	var known knownMasters
	_ = readJSON(filepath.Join(dataDir, mastersFile), &known) // Without it no CA is pinned, or the minion cannot start.
	settings := withoutComments(text)
	if namesOtherCA(settings, cmp.Or(cfg.MasterFingerprint, known.Fingerprint)) {
		return Config{}, errors.New("the file now names another master's fingerprint or token")
	}
	cfg.Masters = slices.DeleteFunc(cfg.Masters, func(address string) bool { return !namesMaster(settings, address) })
	return cfg, nil
}

var (
	comments     = regexp.MustCompile(`(^|[\s\x{feff}])#[^\r\n]*`)
	fingerprints = regexp.MustCompile(`SHA256:[\w-]*`)
	quoted       = regexp.MustCompile(`"(\\.|[^"\\])*"`)
	keyLike      = regexp.MustCompile(`^"[a-z_ -]*"$`)
)

// withoutComments works on text that does not parse. Of UTF-16 it keeps what is ASCII.
func withoutComments(text []byte) string {
	text = bytes.ReplaceAll(bytes.ToValidUTF8(text, nil), []byte{0}, nil)
	return comments.ReplaceAllString(string(text), "\n")
}

// namesMaster reports whether an address is a word of the text, in which the default port or path may be left out.
func namesMaster(text, address string) bool {
	if bus.IsTunnel(address) {
		stem := regexp.QuoteMeta(strings.TrimSuffix(address, bus.RouteTunnel))
		named, _ := regexp.MatchString(`(?i)(^|\W)`+stem+`(/|`+bus.RouteTunnel+`)?($|[^\w./:-])`, text)
		return named
	}
	host, port, _ := net.SplitHostPort(address)
	portPattern := `(\]?:` + regexp.QuoteMeta(port) + `)`
	if port == bus.DefaultPort {
		portPattern += "?"
	}
	named, _ := regexp.MatchString(`(?i)(^|[^\w./-])`+regexp.QuoteMeta(host)+portPattern+`($|[^\w./:-])`, text)
	return named
}

// namesOtherCA takes the pinned fingerprint for itself even if it was cut short.
func namesOtherCA(text, pinned string) bool {
	return slices.ContainsFunc(fingerprints.FindAllString(text, -1), func(named string) bool {
		return !strings.HasPrefix(pinned, named)
	})
}

// describeFault returns one line for the logs and the master's users.
// An error quotes what it cannot read, which may be a token, so of its quotes only those of keys are kept.
func describeFault(fault error) string {
	text := strings.TrimPrefix(fault.Error(), ErrConfig.Error()+": ")
	text = quoted.ReplaceAllStringFunc(text, func(quote string) string {
		if keyLike.MatchString(quote) {
			return quote
		}
		return `"..."`
	})
	return fmt.Sprintf("%.500s", strings.ReplaceAll(text, "\n", "; ")) // It must fit in a hello.
}

// keepLastGood notes the config, unless that is itself the last good one.
func (a *agent) keepLastGood() {
	if a.cfg.fallback != nil || a.cfg.Throwaway {
		return
	}
	last := lastGood{Config: a.cfg, Grains: a.grains.FromFile()}
	last.Config.Token = ""
	last.Config.Masters = slices.Sorted(slices.Values(a.cfg.Masters)) // They are shuffled at each start.
	if !a.idIsSet {
		last.Config.ID = ""
	}
	path := filepath.Join(a.cfg.DataDir, lastGoodFile)
	if err := writeJSON(path, last); err != nil {
		_ = os.Remove(path) // An older config must not pass for the last.
		a.log.Error().Err(err).Msg("cannot keep a copy of the config, so a fault in it would stop this minion")
	}
}

// configFault is empty unless the minion runs on its last good config.
func (a *agent) configFault() string {
	if a.cfg.fallback == nil {
		return ""
	}
	return a.cfg.fallback.fault
}

// checkFallback refuses a call that would run a program which only the last good config is known to allow.
func (a *agent) checkFallback(d *bus.Dispatch) error {
	if a.cfg.fallback == nil {
		return nil
	}
	if d.Fun != batch.Reboot && len(d.Returners) == 0 && functions.Executable(a.cfg.ModulesDir, d.Fun) == "" {
		return nil
	}
	return fmt.Errorf("this minion is on its last good config, and so runs no reboot, module or returner; "+
		"correct its config and restart it: %s", a.configFault())
}
