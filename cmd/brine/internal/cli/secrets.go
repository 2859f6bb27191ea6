package cli

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/pflag"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/workflow"
)

// secretFlag adds --secret, which reads values from the environment so that no command line shows them.
func secretFlag(set *pflag.FlagSet, values *map[string]string) {
	const help = "give the commands the variable `NAME` of your environment, and show it nowhere; may repeat"
	set.Func("secret", help, func(name string) error {
		if *values == nil {
			*values = map[string]string{}
		}
		value := os.Getenv(name)
		(*values)[name] = value
		switch {
		case strings.Contains(name, "="):
			return errors.New("it takes only a name; " +
				"set the variable in your environment, where no command line shows it")
		case value == "":
			return fmt.Errorf("the variable %.40s is not set, or is empty; export it", name)
		case !utf8.ValidString(value):
			return errors.New("its value is not UTF-8; encode it, as in base64")
		default:
			return batch.CheckSecrets(nil, *values)
		}
	})
}

// shareSecrets gives every step the secrets that none of them names.
func shareSecrets(w *workflow.Workflow, values map[string]string) {
	unnamed := slices.Sorted(maps.Keys(values))
	for _, spec := range w.Batches() {
		unnamed = slices.DeleteFunc(unnamed, func(name string) bool { return slices.Contains(spec.Secrets, name) })
	}
	for path, spec := range w.Batches() {
		if !strings.HasSuffix(path, ".undo.") || spec.Secrets != nil { // An undo with none has its step's.
			spec.Secrets = append(spec.Secrets, unnamed...)
		}
	}
}
