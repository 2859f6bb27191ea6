package submit

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/orchestrator/internal/core/catalog"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/values"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	// maxEnv bounds the values that env_from gives one minion, and maxShare those with its data and its pins.
	// With a request and the secrets, that fits in a dispatch.
	maxEnv   = 64 << 10
	maxShare = 288 << 10
	// maxValues bounds what one job stores for all its minions.
	maxValues = 64 << 20
)

// valueNeeds are what the calls of a batch take from the catalog and the fleet.
type valueNeeds struct {
	// readers are the run_on minions whose calls read data, and "" for the targets.
	readers  []string
	template bool
	// sources are those of env_from.
	sources []string
	// secrets are the stored ones whose values differ by minion.
	secrets []string
	runOn   []string
}

func needsOf(view *catalog.View, spec batch.Spec) (n valueNeeds) {
	for _, call := range spec.AllCalls() {
		if call.ReadsData() {
			n.readers = append(n.readers, call.RunOn)
		}
		if call.RunOn != "" {
			n.runOn = append(n.runOn, call.RunOn)
		}
		n.template = n.template || call.IsTemplate()
		n.sources = slices.AppendSeq(n.sources, maps.Values(call.EnvFrom))
	}
	n.sources = slices.Compact(slices.Sorted(slices.Values(n.sources)))
	n.secrets = slices.DeleteFunc(slices.Clone(spec.StoredSecrets), view.IsForAll)
	return n
}

func (n valueNeeds) isEmpty() bool { return len(n.readers)+len(n.sources)+len(n.secrets) == 0 }

func (n valueNeeds) usesData() bool {
	isData := func(source string) bool { return strings.HasPrefix(source, "data.") }
	return len(n.readers) > 0 || slices.ContainsFunc(n.sources, isData)
}

// A valueChooser builds the values of one job.
type valueChooser struct {
	valueNeeds
	data    *dataChooser
	secrets []*secretChooser
	// lent are the secrets that some run_on minion has. Those may be all that the calls need.
	lent map[string]bool

	set             values.Set
	documentDigests []string
	// These have the index in the set of what it holds so far.
	documentAt map[int]int
	secretAt   map[*catalog.StoredSecret]int
	shareAt    map[string]int
	size       int
}

// chooseValues returns what each minion of a valid batch is to be sent, or nil if that is the same for all.
// The notices name the targets that lack something.
func chooseValues(
	ctx context.Context, view *catalog.View, spec batch.Spec, found resolution,
) (_ *values.Set, notices []string, err error) {
	needs := needsOf(view, spec)
	if needs.isEmpty() {
		return nil, nil, nil
	}
	c, err := newValueChooser(view, needs, found.members)
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, matchTime)
	defer cancel()
	for i, id := range slices.Concat(found.ids, needs.runOn) {
		member := found.members.Find(id)
		if _, has := c.set.Of[id]; !has {
			c.add(id, c.shareOf(member, i < len(found.ids)))
		}
		switch {
		case ctx.Err() != nil:
			return nil, nil, fmt.Errorf("the data's targets take too long to match; have fewer: %w", ctx.Err())
		case c.size > maxValues:
			return nil, nil, fmt.Errorf("tgt: its minions' values exceed %d MiB; narrow it", maxValues>>20)
		}
	}
	c.set.Common = c.commonDigest(view, spec, found.members)
	return &c.set, c.notices(found), nil
}

func digestOf(parts ...[]byte) string {
	hash := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(hash, "%d:%s", len(part), part)
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}

func (c *valueChooser) commonDigest(view *catalog.View, spec batch.Spec, members fleet.Members) string {
	parts, _ := view.Sealed(spec) // The caller names its faults.
	for _, id := range c.runOn {
		if slices.Contains(c.readers, id) {
			share := c.shareOf(members.Find(id), false) // It must not matter whether it is a target too.
			parts = append(parts, []byte(c.shareDigest(share)))
		}
	}
	if len(parts) == 0 {
		return ""
	}
	return digestOf(parts...)
}

func (c *valueChooser) shareDigest(share values.Share) string {
	parts := [][]byte{wire.Encode(share.Pins), wire.Encode(share.Env), []byte(share.Fault)}
	for _, i := range share.Documents {
		parts = append(parts, []byte(c.documentDigests[i]))
	}
	for _, i := range share.Secrets {
		parts = append(parts, c.set.Secrets[i])
	}
	return digestOf(parts...)
}

func newValueChooser(view *catalog.View, needs valueNeeds, members fleet.Members) (c *valueChooser, err error) {
	c = &valueChooser{
		valueNeeds: needs,
		data:       new(dataChooser),
		lent:       map[string]bool{},
		set:        values.Set{Of: map[string]int{}},
		documentAt: map[int]int{},
		secretAt:   map[*catalog.StoredSecret]int{},
		shareAt:    map[string]int{},
	}
	if needs.usesData() {
		c.data, err = newDataChooser(view)
		if err != nil {
			return nil, err
		}
	}
	for _, name := range needs.secrets {
		secret, err := newSecretChooser(view, name)
		if err != nil {
			return nil, err
		}
		c.secrets = append(c.secrets, secret)
		for _, id := range needs.runOn {
			value, _ := secret.choose(members.Find(id)) // That minion's own share has the fault.
			c.lent[name] = c.lent[name] || value != nil
		}
	}
	return c, nil
}

func (c *valueChooser) add(id string, share values.Share) {
	key := string(wire.Encode(share))
	i, known := c.shareAt[key]
	if !known {
		i = len(c.set.Shares)
		c.shareAt[key] = i
		share.Digest = c.shareDigest(share)
		c.set.Shares = append(c.set.Shares, share)
		c.size += len(key)
	}
	c.set.Of[id] = i
}

func (c *valueChooser) shareOf(m *fleet.Member, isTarget bool) (share values.Share) {
	if m == nil { // It may enrol before its turn.
		return values.Share{Fault: "it had no key when the job's values were chosen; run the job again"}
	}
	err := c.addSecrets(&share, m, isTarget)
	if err == nil {
		err = c.addData(&share, m, isTarget)
	}
	if err != nil {
		return values.Share{Fault: err.Error()}
	}
	return share
}

func (c *valueChooser) addSecrets(share *values.Share, m *fleet.Member, isTarget bool) error {
	for _, secret := range c.secrets {
		value, err := secret.choose(m)
		switch {
		case err != nil:
			return err
		case value == nil && isTarget && !c.lent[secret.name]:
			const text = "the secret %s has no value for it; set one with `brine secrets set %[1]s --for`, " +
				"which sees only ids and pinned grains"
			return fmt.Errorf(text, secret.name)
		case value == nil:
			continue
		}
		if _, known := c.secretAt[value]; !known {
			c.secretAt[value] = len(c.set.Secrets)
			c.set.Secrets = append(c.set.Secrets, value.Sealed)
			c.size += len(value.Sealed)
		}
		share.Secrets = append(share.Secrets, c.secretAt[value])
	}
	return nil
}

func (c *valueChooser) addData(share *values.Share, m *fleet.Member, isTarget bool) error {
	numbers, err := c.data.choose(m)
	if err != nil {
		return err
	}
	size := 0
	if isTarget && len(c.sources) > 0 {
		share.Env, size, err = c.envOf(m, values.Merge(c.data.named(numbers)))
		if err != nil {
			return err
		}
	}
	reads := slices.Contains(c.readers, m.ID) || isTarget && slices.Contains(c.readers, "")
	if !reads {
		return nil
	}
	if c.template && len(m.Pinned()) > 0 {
		share.Pins = m.Pinned()
		size += len(wire.Encode(share.Pins))
	}
	unmerged := 0
	for _, number := range numbers {
		share.Documents = append(share.Documents, c.document(number))
		unmerged += len(c.data.documents[number].Encoded)
	}
	if size+unmerged > maxShare && size+len(c.set.Data(*share)) > maxShare {
		return fmt.Errorf("its data and pinned grains are larger than %d KiB; send a file instead", maxShare>>10)
	}
	return nil
}

// document returns the index of a document in the set, to which it adds the document if it must.
func (c *valueChooser) document(number int) int {
	if _, known := c.documentAt[number]; !known {
		encoded := c.data.documents[number].Encoded
		c.documentAt[number] = len(c.set.Documents)
		c.set.Documents = append(c.set.Documents, encoded)
		c.documentDigests = append(c.documentDigests, digestOf(encoded))
		c.size += len(encoded)
	}
	return c.documentAt[number]
}

// envOf returns the text of each source for a minion, and their size in a dispatch.
func (c *valueChooser) envOf(m *fleet.Member, data map[string]any) (env map[string]string, size int, err error) {
	env = map[string]string{}
	for _, source := range c.sources {
		origin, key, _ := strings.Cut(source, ".")
		within := data
		if origin == "grains" {
			within = m.Decoded()
		}
		delimiter := "."
		if strings.Contains(key, ":") {
			delimiter = ":"
		}
		value, _ := target.Grain(within, key, delimiter)
		text, isText := value.(string)
		switch {
		case value == nil:
			return nil, 0, fmt.Errorf("env_from: it has no %.200s; give it one, or leave it out of the target", source)
		case strings.Contains(text, "\x00"):
			return nil, 0, fmt.Errorf("env_from: its %.200s has a zero byte, which no variable can hold", source)
		case !isText:
			text = string(wire.Encode(value))
		}
		env[source] = text
	}
	size = len(wire.Encode(env))
	if size > maxEnv {
		return nil, 0, fmt.Errorf("env_from: its values are larger than %d KiB; write them to a file", maxEnv>>10)
	}
	return env, size, nil
}

// notices name the targets that have each fault. That of a minion with no key has a notice already.
func (c *valueChooser) notices(found resolution) (notices []string) {
	lacking := map[string][]string{}
	for _, id := range found.ids {
		if fault := c.set.Share(id).Fault; fault != "" && found.members.Has(id) {
			lacking[fault] = append(lacking[fault], id)
		}
	}
	for _, fault := range slices.Sorted(maps.Keys(lacking)) {
		notices = addNotices(notices, target.Names(lacking[fault])+" will fail and run nothing: "+fault)
	}
	return notices
}
