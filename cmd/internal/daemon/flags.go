package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
)

// errDone means that the program has done all it was asked, such as showing help.
var errDone = errors.New("done")

// ErrEmpty refuses a flag with no value, which is what an unset variable in a script leaves.
var ErrEmpty = errors.New("its value is empty; give one, or leave the flag out")

// Flags are a daemon's flags, each bound to a field of its config.
type Flags struct {
	*pflag.FlagSet
	role, help string
	config     string
	dataDir    *string
	version    bool
	given      map[string]string // The flags on the command line.
	text       []byte
	// CheckOnly says that the config is to be judged, and the daemon not started.
	CheckOnly bool
}

// NewFlags returns the flags that both daemons have. The help text precedes their list.
func NewFlags(role, help string, dataDir *string, logging *Logging) *Flags {
	f := &Flags{FlagSet: pflag.NewFlagSet(role, pflag.ContinueOnError), role: role, help: help, dataDir: dataDir}
	f.SetOutput(io.Discard)
	f.SortFlags = false
	f.StringVar(&f.config, "config", "",
		"read settings from this `file` (default "+defaultConfig(role)+", if it exists)")
	f.StringVar(dataDir, "data-dir", DataDir(role), "keep keys and state in this `folder`")
	f.StringVar(&logging.LogLevel, "log-level", "info", "log from this `level`: debug, info, warn or error")
	f.BoolVar(&f.CheckOnly, "check-config", false,
		"check the config and the files that it names, change nothing, and exit")
	f.BoolVar(&f.version, "version", false, "print the version")
	return f
}

func defaultConfig(role string) string {
	if os.Geteuid() == 0 {
		return "/etc/brine/" + role + ".yaml"
	}
	return UserConfig(role + ".yaml")
}

// ListVar defines a flag that replaces a list, where pflag's would add to what the file has set.
func (f *Flags) ListVar(list *[]string, name, usage string) {
	f.Var((*listValue)(list), name, usage)
}

type listValue []string

func (l *listValue) String() string { return strings.Join(*l, ",") }
func (l *listValue) Type() string   { return "list" }

func (l *listValue) Set(text string) error {
	*l = strings.Split(text, ",")
	return nil
}

// ReadArgs reads the command line.
func (f *Flags) ReadArgs(args []string) error {
	f.given = map[string]string{}
	err := f.ParseAll(args, func(flag *pflag.Flag, value string) error {
		if value == "" {
			return fmt.Errorf("--%s: %w", flag.Name, ErrEmpty)
		}
		if earlier, ok := f.given[flag.Name]; ok && flag.Value.Type() == "list" {
			value = earlier + "," + value
		}
		f.given[flag.Name] = value
		return f.Set(flag.Name, value)
	})
	switch {
	case errors.Is(err, pflag.ErrHelp):
		fmt.Printf("%s\nFlags:\n%s\n"+
			"Each setting is also a key of the config (data_dir) and a variable (BRINE_DATA_DIR).\n",
			f.help, f.FlagUsages())
		return errDone
	case err != nil:
		return Usage(fmt.Errorf("%w; --help lists the flags", err))
	case f.version:
		fmt.Println("brine-"+f.role, bus.Release())
		return errDone
	}
	if f.config == "" {
		f.config = os.Getenv("BRINE_CONFIG")
	}
	return nil
}

// Load fills cfg, into which the flags point. A flag beats a variable, and that beats the file.
// After an error, cfg has what could be read of the file.
func (f *Flags) Load(cfg any) error {
	if err := f.read(cfg); err != nil {
		return Usage(err)
	}
	return f.Override()
}

// Text returns the file as Load found it: empty if there is none, and nil if it cannot be read.
func (f *Flags) Text() []byte { return f.text }

// Override sets in the config what the flags and variables give.
func (f *Flags) Override() (err error) {
	f.VisitAll(func(flag *pflag.Flag) {
		variable := "BRINE_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		value, ok := f.given[flag.Name]
		if !ok && flag.Name != "version" && flag.Name != "check-config" {
			value = os.Getenv(variable)
		}
		if (ok || value != "") && flag.Value.Set(value) != nil {
			err = Usage(fmt.Errorf("%s: %q is not a valid %s; correct it or unset it",
				variable, value, flag.Value.Type()))
		}
	})
	return err
}

func (f *Flags) path() string { return cmp.Or(f.config, defaultConfig(f.role)) }

func (f *Flags) read(cfg any) error {
	path := f.path()
	data, err := os.ReadFile(path)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		f.text = append([]byte{}, data...)
	}
	switch {
	case f.config == "" && errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return fmt.Errorf("%w; check the path given with --config", err)
	}
	return document.Decode(path, data, cfg)
}
