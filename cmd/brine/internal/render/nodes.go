package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/brine/brine/bus"
)

// Providers returns three tables: the providers, what each lends to whom, and the figures of the requests.
func Providers(reply bus.ProvidersReply) [][]string {
	usage := func(u bus.Usage) []string {
		return []string{strconv.Itoa(u.Instances), strconv.Itoa(u.Cores), fmt.Sprint(u.RAM, " MiB")}
	}
	rows := [][]string{{"PROVIDER", "KIND", "LABELS", "LAUNCHERS ONLINE", "MAX NODES", "INSTANCES", "CORES", "RAM"}}
	lent := [][]string{nil, {"PROVIDER", "USER", "INSTANCES", "CORES", "RAM"}}
	for _, p := range reply.Providers {
		kind := p.Kind
		maxNodes := "-"
		if p.Paused {
			kind += ", paused"
		}
		if p.MaxNodes > 0 {
			maxNodes = strconv.Itoa(p.MaxNodes)
		}
		launchers := cmp.Or(Names(p.Launchers, 3), "none")
		row := []string{p.Name, kind, strings.Join(p.Labels, ","), launchers, maxNodes}
		rows = append(rows, append(row, usage(p.Usage)...))
		for _, user := range slices.Sorted(maps.Keys(p.Users)) {
			lent = append(lent, append([]string{p.Name, user}, usage(p.Users[user])...))
		}
	}
	figures := [][]string{nil, {"LABEL", "PROVIDER", "STATE", "REQUESTS", "MEAN WAIT"}}
	for _, f := range reply.Requests {
		mean := brief(time.Duration(f.Wait) / time.Duration(max(f.Count, 1)))
		provider := cmp.Or(f.Provider, "-")
		figures = append(figures, []string{f.Label, provider, string(f.State), strconv.Itoa(f.Count), mean.String()})
	}
	return slices.Concat(rows, lent, figures)
}
