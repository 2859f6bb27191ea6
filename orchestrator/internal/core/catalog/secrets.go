package catalog

import (
	"cmp"
	"context"
	"crypto/sha256"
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

const (
	// maxSecrets counts values, so that each minion of a large fleet can have its own.
	maxSecrets      = 50_000
	maxSecretTarget = 4 << 10
	// maxJobSecrets bounds the sealed secrets that one minion gets in a batch.
	maxJobSecrets = 128 << 10
)

// Unseal returns the values that were sealed together.
type Unseal func(sealed []byte) (map[string]string, error)

// A StoredSecret is one value of a secret. It has a subject of its own, so that a new value wipes out the old.
type StoredSecret struct {
	bus.Secret
	// Sealed has its value under its name.
	Sealed []byte `json:"sealed"`
}

func (s *StoredSecret) subject() string {
	if s.For == "" {
		return secretPrefix + s.Name
	}
	return fmt.Sprintf("%s%s.%x", secretPrefix, s.Name, sha256.Sum256([]byte(s.For)))
}

func (c *Catalog) recoverSecrets(ctx context.Context, from journal.Store, into *View) error {
	records, err := from.ReadAll(ctx, SecretSubjects, 0, nil)
	if err != nil {
		return err
	}
	latest := map[string][]byte{}
	for _, record := range records {
		c.secrets.Found(record.Subject, record.Data)
		latest[record.Subject] = record.Data
	}
	into.secrets = map[string]map[string]*StoredSecret{}
	for _, data := range latest {
		if len(data) == 0 {
			continue
		}
		s := new(StoredSecret)
		if err := bus.Decode(data, s); err != nil {
			return err
		}
		if into.secrets[s.Name] == nil {
			into.secrets[s.Name] = map[string]*StoredSecret{}
		}
		into.secrets[s.Name][s.For] = s
	}
	return nil
}

func (c *Catalog) storeSecrets(changed []*StoredSecret) {
	for _, s := range changed {
		if c.Current().secrets[s.Name][s.For] == s {
			c.secrets.Put(s.subject(), s)
		} else {
			c.secrets.Delete(s.subject())
		}
	}
	c.secrets.Flush(c.turn)
}

// Reseal stores anew each secret for which reseal returns anything, and counts them. Their versions stay.
func (c *Catalog) Reseal(reseal func(sealed []byte) []byte) int {
	next := *c.Current()
	next.secrets = map[string]map[string]*StoredSecret{}
	var changed []*StoredSecret
	for name, values := range c.Current().secrets {
		next.secrets[name] = maps.Clone(values)
		for target, s := range values {
			if sealed := reseal(s.Sealed); sealed != nil {
				next.secrets[name][target] = &StoredSecret{Secret: s.Secret, Sealed: sealed}
				changed = append(changed, next.secrets[name][target])
			}
		}
	}
	if len(changed) > 0 {
		c.current.Store(&next)
		c.storeSecrets(changed)
	}
	return len(changed)
}

// TakeDeleted is [effects.Records.TakeDeleted] for the secrets' subjects.
func (c *Catalog) TakeDeleted() []string { return c.secrets.TakeDeleted() }

// tidy spells a secret's target in one way, since the target names the value.
func tidy(target string) string { return strings.Join(strings.Fields(target), " ") }

// SetSecret works out the storing of a value, which has been checked and sealed.
func (v *View) SetSecret(by Author, name bus.SecretName, sealed []byte) (*Change, bus.Secret, error) {
	if err := v.checkSecretTarget(name.For); err != nil {
		return nil, bus.Secret{}, wire.Invalid(err)
	}
	name.For = tidy(name.For)
	old := cmp.Or(v.secrets[name.Name][name.For], new(StoredSecret))
	count := 0
	for _, values := range v.secrets {
		count += len(values)
	}
	if old.Version == 0 && count >= maxSecrets {
		return nil, bus.Secret{}, wire.Refuse(bus.CodeInvalid, "there are %d stored secrets; delete some", maxSecrets)
	}
	set := &StoredSecret{Sealed: sealed, Secret: bus.Secret{
		Name:    name.Name,
		For:     name.For,
		Version: old.Version + 1,
		Set:     bus.Time{Time: by.At},
		SetBy:   by.Name,
	}}
	change := v.changeSecret(name.Name, set)
	change.next.secrets[name.Name][name.For] = set
	return change, set.Secret, refuse(change.check(nil))
}

func (v *View) checkSecretTarget(text string) error {
	if text == "" {
		return nil
	}
	if len(text) > maxSecretTarget {
		return fmt.Errorf("for: it is longer than %d KiB; pin a grain on those minions", maxSecretTarget>>10)
	}
	if _, err := v.Audience(text); err != nil {
		return fmt.Errorf("for: %s", strings.TrimPrefix(err.Error(), "tgt: "))
	}
	return nil
}

// DeleteSecret works out the deletion of one value of a secret, or of all. It returns the first of those.
func (v *View) DeleteSecret(name bus.SecretName) (*Change, bus.Secret, error) {
	values := v.SecretValues(name.Name)
	if name.For != "" {
		values = slices.DeleteFunc(values, func(s *StoredSecret) bool { return s.For == "" || s.For != tidy(name.For) })
	}
	if len(values) == 0 {
		what := strings.TrimSuffix(fmt.Sprintf("%.80q for %.200s", name.Name, name.For), " for ")
		const text = "there is no stored secret %s; `brine secrets list` shows those that there are"
		return nil, bus.Secret{}, wire.Refuse(bus.CodeNotFound, text, what)
	}
	change := v.changeSecret(name.Name, values...)
	for _, s := range values {
		delete(change.next.secrets[s.Name], s.For)
	}
	if len(change.next.secrets[name.Name]) == 0 {
		delete(change.next.secrets, name.Name)
	}
	return change, values[0].Secret, refuse(change.check(nil))
}

// changeSecret returns a change in whose view the values of one secret may be altered.
func (v *View) changeSecret(name string, changed ...*StoredSecret) *Change {
	next := *v
	next.secrets = maps.Collect(maps.All(v.secrets))
	next.secrets[name] = maps.Collect(maps.All(v.secrets[name]))
	return &Change{base: v, next: &next, secrets: changed}
}

// checkSecretTargets refuses a change of the nodegroups that would break the target of a secret.
func (ch *Change) checkSecretTargets() error {
	if !slices.ContainsFunc(ch.Versions, func(d *Document) bool { return d.Kind == KindNodegroup }) {
		return nil
	}
	for _, s := range ch.next.Secrets() {
		if err := ch.next.checkSecretTarget(s.For); err != nil && ch.base.checkSecretTarget(s.For) == nil {
			return fmt.Errorf("the secret %s would break, so delete its value for %.200q first: %w", s.Name, s.For, err)
		}
	}
	return nil
}

// SecretValues returns the values of a secret, in order of their targets.
func (v *View) SecretValues(name string) []*StoredSecret {
	byTarget := func(a, b *StoredSecret) int { return batch.CompareIDs(a.For, b.For) }
	return slices.SortedFunc(maps.Values(v.secrets[name]), byTarget)
}

// IsForAll reports whether a secret has one value, which is for every minion.
func (v *View) IsForAll(name string) bool {
	return len(v.secrets[name]) == 1 && v.secrets[name][""] != nil
}

// Secrets lists the values of the stored secrets in natural order.
func (v *View) Secrets() (list []bus.Secret) {
	for _, name := range slices.SortedFunc(maps.Keys(v.secrets), batch.CompareIDs) {
		for _, s := range v.SecretValues(name) {
			list = append(list, s.Secret)
		}
	}
	return list
}

// CheckSecrets returns a fault for each stored secret that cannot be unsealed.
func (v *View) CheckSecrets() (faults []error) {
	for _, s := range v.Secrets() {
		if _, err := v.unseal(v.secrets[s.Name][s.For].Sealed); err != nil {
			faults = append(faults, fmt.Errorf("stored secret %s: %w", s.Name, err))
		}
	}
	return faults
}

// Sealed returns those of a batch's stored secrets that are for all minions, still sealed. It checks the others too.
func (v *View) Sealed(spec batch.Spec) (sealed [][]byte, err error) {
	var faults document.FaultList
	size := 0
	for _, name := range spec.StoredSecrets {
		faults.Add(v.checkSecret("stored_secrets", name))
		largest := 0
		for _, s := range v.secrets[name] {
			largest = max(largest, len(s.Sealed))
		}
		size += largest
		if v.IsForAll(name) {
			sealed = append(sealed, v.secrets[name][""].Sealed)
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
	s := v.secrets[name][""]
	if s == nil {
		return "", fmt.Errorf("%s: the secret %s has values only for minions; set one without --for", field, name)
	}
	values, err := v.unseal(s.Sealed)
	return values[name], err
}
