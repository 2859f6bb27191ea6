package batch

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/batch/target"
)

// Groups say which targets share the value of a grain. Their lists run parallel to a plan's targets.
type Groups struct {
	// Quotas are the values of the grains in max_per, and QuotasOf the indexes of each target's.
	Quotas   []Quota `json:"quotas,omitempty"`
	QuotasOf [][]int `json:"quotas_of,omitempty"`
	// Sections numbers each target's value of the grain in group_by.
	Sections []int `json:"sections,omitempty"`
	// Covers are the values of the grains in canary_cover, like "os=Debian", and CoversOf the indexes of each target's.
	Covers   []string `json:"covers,omitempty"`
	CoversOf [][]int  `json:"covers_of,omitempty"`
}

// A Quota is the most slots for the minions that have one value of a grain.
type Quota struct {
	// Name reads like "rack=a".
	Name  string `json:"name"`
	Slots int    `json:"slots"`
}

// maxValues bounds what one minion's claims can add to a plan.
const maxValues = 16

// maxCovers bounds the values of canary_cover, and so the size of its stage.
const maxCovers = 1000

// Group applies a spec's group_by, max_per and canary_cover to the plan. It fails, naming
// them, if there are targets for which those cannot be kept.
func (p *Plan) Group(s Spec, grains func(id string) map[string]any) error {
	var f document.FaultList
	valuesOf := func(field, grain string, most int) map[string][]string {
		all := make(map[string][]string, len(p.Targets))
		var lacking []string
		for _, id := range p.Targets {
			all[id] = GrainValues(grains(id), grain, cmp.Or(s.Delimiter, ":"))
			if len(all[id]) == 0 || len(all[id]) > most {
				lacking = append(lacking, id)
			}
		}
		wanted := "a plain value or a short list"
		if most == 1 {
			wanted = "one plain value"
		}
		f.Check(len(lacking) == 0,
			"%s: the grain %.40q is missing, or is not %s, on %s; set it there, or leave them out of the target",
			field, grain, wanted, target.Names(lacking))
		return all
	}
	if s.GroupBy != "" {
		values := valuesOf("group_by", s.GroupBy, 1)
		if len(f) == 0 {
			p.section(values)
		}
	}
	indexes := map[Quota]int{}
	for _, grain := range slices.Sorted(maps.Keys(s.MaxPer)) {
		if p.QuotasOf == nil {
			p.QuotasOf = make([][]int, len(p.Targets))
		}
		values := valuesOf("max_per", grain, maxValues)
		for rank, id := range p.Targets {
			for _, value := range values[id] {
				quota := Quota{Name: grain + "=" + value, Slots: int(s.MaxPer[grain])}
				if _, known := indexes[quota]; !known {
					indexes[quota] = len(p.Quotas)
					p.Quotas = append(p.Quotas, quota)
				}
				p.QuotasOf[rank] = append(p.QuotasOf[rank], indexes[quota])
			}
		}
	}
	for _, grain := range slices.Compact(slices.Sorted(slices.Values(s.CanaryCover))) {
		p.addCovers(grain, valuesOf("canary_cover", grain, maxValues))
	}
	f.Check(len(p.Covers) <= maxCovers,
		"canary_cover: its grains have %d values, and at most %d can be covered; name grains that many minions share",
		len(p.Covers), maxCovers)
	return f.Err()
}

// addCovers adds the targets' values of one grain.
func (p *Plan) addCovers(grain string, values map[string][]string) {
	if p.CoversOf == nil {
		p.CoversOf = make([][]int, len(p.Targets))
	}
	indexes := map[string]int{}
	for rank, id := range p.Targets {
		for _, value := range values[id] {
			if _, known := indexes[value]; !known {
				indexes[value] = len(p.Covers)
				p.Covers = append(p.Covers, grain+"="+value)
			}
			p.CoversOf[rank] = append(p.CoversOf[rank], indexes[value])
		}
	}
}

// section orders the targets by their one value each. Among equals they keep their order.
func (p *Plan) section(values map[string][]string) {
	slices.SortStableFunc(p.Targets, func(a, b string) int { return CompareIDs(values[a][0], values[b][0]) })
	p.Sections = make([]int, len(p.Targets))
	for rank := 1; rank < len(p.Targets); rank++ {
		p.Sections[rank] = p.Sections[rank-1]
		if values[p.Targets[rank]][0] != values[p.Targets[rank-1]][0] {
			p.Sections[rank]++
		}
	}
}

// GrainValues returns a grain's value, or its distinct items if it is a list. It is empty if any is not a plain value.
func GrainValues(grains map[string]any, name, delimiter string) (values []string) {
	value, _ := target.Grain(grains, name, delimiter)
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	for _, item := range items {
		switch item.(type) {
		case nil, []any, map[string]any:
			return nil
		}
		text := strings.TrimSpace(fmt.Sprint(item))
		if text == "" || len(text) > maxNameLength {
			return nil
		}
		values = append(values, text)
	}
	slices.Sort(values)
	return slices.Compact(values)
}
