// Package values holds the data and the secrets that a job has for each of its minions.
//
// They are chosen when the job is planned, and stored with it, so that a later change never alters a job under way.
// What many minions have in common is stored once. It does no I/O and reads no clock.
package values

import (
	"encoding/json"
	"slices"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// A Set has the values of one job.
type Set struct {
	// Documents are maps of data, and Secrets are each one sealed value.
	Documents []json.RawMessage `json:"documents,omitempty"`
	Secrets   [][]byte          `json:"secrets,omitempty"`
	Shares    []Share           `json:"shares"`
	// Of has the index of each minion's share.
	Of map[string]int `json:"of"`
	// Common is a digest of what the job gives all its targets alike, and its run_on minions.
	Common string `json:"common,omitempty"`
}

// A Share is what one minion gets. Its numbers are indices in its [Set].
type Share struct {
	// Documents are merged in this order.
	Documents []int          `json:"documents,omitempty"`
	Secrets   []int          `json:"secrets,omitempty"`
	Pins      map[string]any `json:"pins,omitempty"`
	// Env has the text of each source that an env_from names.
	Env map[string]string `json:"env,omitempty"`
	// Fault says why the minion can run none of the job's calls.
	Fault string `json:"fault,omitempty"`
	// Digest names the content of all that, also beyond this set.
	Digest string `json:"digest,omitempty"`
}

// Share returns a minion's share, which is empty if the set is nil or has none for it.
func (s *Set) Share(id string) Share {
	if s == nil {
		return Share{}
	}
	if i, has := s.Of[id]; has {
		return s.Shares[i]
	}
	return Share{}
}

// Digest changes with any value that the job has for a target. It is empty if the set is nil.
func (s *Set) Digest(id string) string {
	if s == nil {
		return ""
	}
	return s.Share(id).Digest + s.Common
}

// SealedFor returns the secrets of a minion.
func (s *Set) SealedFor(id string) (sealed [][]byte) {
	for _, i := range s.Share(id).Secrets {
		sealed = append(sealed, s.Secrets[i])
	}
	return sealed
}

// Data returns the merged data of a share. No value that another has overridden is in it.
func (s *Set) Data(share Share) json.RawMessage {
	switch len(share.Documents) {
	case 0:
		return json.RawMessage("{}")
	case 1:
		return s.Documents[share.Documents[0]]
	}
	merged := map[string]any{}
	for _, i := range share.Documents {
		var values map[string]any
		_ = bus.Decode(s.Documents[i], &values) // The catalog has encoded it.
		merge(merged, values)
	}
	return wire.Encode(merged)
}

// merge lays values over others. Maps merge, and all else replaces. It never changes a map of from.
func merge(into, from map[string]any) {
	for key, value := range from {
		inner, isMap := value.(map[string]any)
		if !isMap {
			into[key] = value
			continue
		}
		below, isMap := into[key].(map[string]any)
		if !isMap {
			below = map[string]any{}
			into[key] = below
		}
		merge(below, inner)
	}
}

// maxCached bounds the bytes that a [Cache] keeps.
const maxCached = 4 << 20

// A Cache spares a running job from merging the same documents for one minion after another.
type Cache struct {
	entries []cached
	size    int
}

type cached struct {
	set       *Set
	documents []int
	data      json.RawMessage
}

// maxCacheEntries keeps a search short where every minion has a document of its own.
const maxCacheEntries = 256

// Data is [Set.Data].
func (c *Cache) Data(s *Set, share Share) json.RawMessage {
	for _, entry := range c.entries {
		if entry.set == s && slices.Equal(entry.documents, share.Documents) {
			return entry.data
		}
	}
	if c.size > maxCached || len(c.entries) == maxCacheEntries {
		*c = Cache{}
	}
	data := s.Data(share)
	c.entries = append(c.entries, cached{s, share.Documents, data})
	c.size += len(data)
	return data
}
