package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const maxSecrets = 10_000

// Unseal returns the values that were sealed together.
type Unseal func(sealed []byte) (map[string]string, error)

// A secret is stored under a subject of its own, so that a new value wipes out the old.
type secret struct {
	bus.Secret
	// Sealed has its value under its name.
	Sealed []byte `json:"sealed"`
}

func (c *Catalog) recoverSecrets(ctx context.Context, from journal.Store, into *View) error {
	into.secrets = map[string]*secret{}
	records, err := from.ReadAll(ctx, SecretSubjects, 0, nil)
	for _, record := range records {
		c.secrets.Found(record.Subject, record.Data)
		name := strings.TrimPrefix(record.Subject, secretPrefix)
		delete(into.secrets, name)
		if len(record.Data) > 0 {
			into.secrets[name] = new(secret)
			err = errors.Join(err, bus.Decode(record.Data, into.secrets[name]))
		}
	}
	return err
}

func (c *Catalog) storeSecret(name string) {
	if s := c.Current().secrets[name]; s != nil {
		c.secrets.Put(secretPrefix+name, s)
	} else {
		c.secrets.Delete(secretPrefix + name)
	}
	c.secrets.Flush(c.turn)
}

// TakeDeleted is [effects.Records.TakeDeleted] for the secrets' subjects.
func (c *Catalog) TakeDeleted() []string { return c.secrets.TakeDeleted() }

// SetSecret works out the storing of a secret, whose value has been checked and sealed.
func (v *View) SetSecret(by Author, name string, sealed []byte) (*Change, bus.Secret, error) {
	old := cmp.Or(v.secrets[name], new(secret))
	if old.Version == 0 && len(v.secrets) >= maxSecrets {
		return nil, bus.Secret{}, wire.Refuse(bus.CodeInvalid, "there are %d stored secrets; delete some", maxSecrets)
	}
	set := bus.Secret{Name: name, Version: old.Version + 1, Set: bus.Time{Time: by.At}, SetBy: by.Name}
	change := v.changeSecret(name)
	change.next.secrets[name] = &secret{Secret: set, Sealed: sealed}
	return change, set, refuse(change.check(nil))
}

// DeleteSecret works out the deletion of a secret.
func (v *View) DeleteSecret(name string) (*Change, bus.Secret, error) {
	if v.secrets[name] == nil {
		const text = "there is no stored secret %.80q; `brine secrets list` shows those that there are"
		return nil, bus.Secret{}, wire.Refuse(bus.CodeNotFound, text, name)
	}
	change := v.changeSecret(name)
	delete(change.next.secrets, name)
	return change, v.secrets[name].Secret, refuse(change.check(nil))
}

func (v *View) changeSecret(name string) *Change {
	next := *v
	next.secrets = maps.Collect(maps.All(v.secrets))
	return &Change{base: v, next: &next, secret: name}
}

// Secrets lists the stored secrets in natural order.
func (v *View) Secrets() (list []bus.Secret) {
	for _, name := range slices.SortedFunc(maps.Keys(v.secrets), batch.CompareIDs) {
		list = append(list, v.secrets[name].Secret)
	}
	return list
}

// CheckSecrets returns a fault for each stored secret that cannot be unsealed.
func (v *View) CheckSecrets() (faults []error) {
	for _, s := range v.Secrets() {
		if _, err := v.unseal(v.secrets[s.Name].Sealed); err != nil {
			faults = append(faults, fmt.Errorf("stored secret %s: %w", s.Name, err))
		}
	}
	return faults
}

// maxJobSecrets bounds the sealed secrets of one batch, which each of its dispatches repeats.
const maxJobSecrets = 128 << 10

// Sealed returns the stored secrets that a batch names, still sealed.
func (v *View) Sealed(spec batch.Spec) (sealed [][]byte, err error) {
	var faults document.FaultList
	size := 0
	for _, name := range spec.StoredSecrets {
		faults.Add(v.checkSecret("stored_secrets", name))
		if s := v.secrets[name]; s != nil {
			sealed = append(sealed, s.Sealed)
			size += len(s.Sealed)
		}
	}
	faults.Check(size <= maxJobSecrets, "stored_secrets: they come to more than %d KiB; name fewer", maxJobSecrets>>10)
	return sealed, faults.Err()
}

func (v *View) checkSecret(field, name string) error {
	if v.secrets[name] == nil {
		return fmt.Errorf("%s: there is no stored secret %.80s; store it with `brine secrets set`", field, name)
	}
	return nil
}

// secretValue opens a secret for the master's own use.
func (v *View) secretValue(field, name string) (string, error) {
	if err := v.checkSecret(field, name); err != nil {
		return "", err
	}
	values, err := v.unseal(v.secrets[name].Sealed)
	return values[name], err
}
