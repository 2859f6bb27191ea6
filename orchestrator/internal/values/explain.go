package values

import (
	"maps"
	"slices"

	"github.com/brine/brine/bus"
)

// A Document is some data, with its name.
type Document struct {
	Name   string
	Values map[string]any
}

// Merge returns the data of some documents, of which the last is the strongest.
func Merge(documents []Document) map[string]any {
	merged := map[string]any{}
	for _, d := range documents {
		merge(merged, d.Values)
	}
	return merged
}

// Sources says which of the documents each value of their merged data comes from.
func Sources(documents []Document) []bus.ValueSource {
	return sources(nil, Merge(documents), documents)
}

// sources explains the map at a key. The documents have only their own maps at that key.
func sources(key []string, merged map[string]any, documents []Document) []bus.ValueSource {
	all := []bus.ValueSource{}
	for _, name := range slices.Sorted(maps.Keys(merged)) {
		path := append(slices.Clone(key), name)
		var setters []string
		var below []Document
		for _, d := range documents {
			if value, has := d.Values[name]; has {
				inner, _ := value.(map[string]any)
				setters = append(setters, d.Name)
				below = append(below, Document{d.Name, inner})
			}
		}
		if inner, _ := merged[name].(map[string]any); len(inner) > 0 {
			all = append(all, sources(path, inner, below)...)
			continue
		}
		last := len(setters) - 1
		all = append(all, bus.ValueSource{Key: path, Document: setters[last], Overrides: setters[:last]})
	}
	return all
}
