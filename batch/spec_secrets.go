package batch

import (
	"maps"
	"slices"
	"strings"

	"github.com/brine/brine/batch/document"
)

const (
	maxSecrets     = 32
	maxSecretBytes = 64 << 10
)

func isVariable(name string) bool {
	if !isName(name) || strings.ContainsAny(name, ".-") {
		return false
	}
	startsWithDigit := '0' <= name[0] && name[0] <= '9'
	return !startsWithDigit && !strings.HasPrefix(name, "BRINE_")
}

func checkSecrets(f *document.FaultList, field string, names []string) {
	f.Check(len(names) <= maxSecrets, "%s: there are more than %d; join some in a file's worth", field, maxSecrets)
	for i, name := range names[:min(len(names), maxSecrets)] {
		// It is not shown, in case it is a value.
		f.Check(isVariable(name), "%s[%d]: that is not the name of a variable, or it starts with BRINE_; "+
			"give only the name, like DB_PASSWORD", field, i)
	}
}

func (s Spec) checkSecretNames(f *document.FaultList) {
	checkSecrets(f, "secrets", s.Secrets)
	checkSecrets(f, "stored_secrets", s.StoredSecrets)
	for _, name := range s.StoredSecrets[:min(len(s.StoredSecrets), maxSecrets)] {
		f.Check(!slices.Contains(s.Secrets, name), "stored_secrets: %.80s is under secrets too; keep one", name)
	}
}

// CheckSecrets refuses values that no environment can hold, and names that have none. No fault shows a value.
func CheckSecrets(names []string, values map[string]string) error {
	var f document.FaultList
	checkSecrets(&f, "secrets", slices.Sorted(maps.Keys(values)))
	size := 0
	for _, value := range values {
		f.Check(value != "" && !strings.Contains(value, "\x00"),
			"secret_values: one is empty or has a zero byte; encode it, as in base64")
		size += len(value)
	}
	f.Check(size <= maxSecretBytes, "secret_values: they come to more than %d KiB; pass less", maxSecretBytes>>10)
	for _, name := range names {
		f.Check(values[name] != "" || !isVariable(name),
			"secrets: %s has no value; set that variable, and add --secret %[1]s", name)
	}
	return f.Err()
}
