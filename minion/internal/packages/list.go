package packages

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"time"
	"unicode"
)

// A Package is one entry in the package database.
type Package struct {
	Name, Version string
	// Qualified is the name with its architecture, as the manager writes that.
	Qualified string
	// Plain is the shortest name by which the manager knows it.
	Plain string
	// Aliases are what else the manager takes for it, unless another package has that name.
	Aliases []string
	// Foreign says that the architecture is not the machine's own.
	Foreign bool
	// Broken says that its install or removal has stopped half way.
	Broken bool
	Since  time.Time
}

// key is the name under which the package is reported.
func (p Package) key() string {
	if p.Foreign {
		return p.Qualified
	}
	return p.Name
}

func (p Package) isNamed(name string) bool { return name == p.Plain || name == p.Qualified }

// hasVersion takes a version with or without its epoch and its release.
func (p Package) hasVersion(wanted string) bool {
	have := withEpoch(p.Version)
	if !strings.Contains(wanted, ":") {
		_, have, _ = strings.Cut(have, ":")
	}
	release := strings.LastIndexByte(have, '-')
	return have == wanted || release > 0 && have[:release] == wanted
}

func withEpoch(version string) string {
	if strings.Contains(version, ":") {
		return version
	}
	return "0:" + version
}

// isHeld reports whether one of a manager's holds covers the package.
func (p Package) isHeld(holds []string) bool {
	names := []string{p.Plain, p.Qualified}
	if p.Plain == p.Name { // Or the name alone is that of the machine's own architecture.
		names = append(names, p.Aliases...)
	}
	return slices.ContainsFunc(names, func(name string) bool { return matchesAny(holds, name) })
}

func matchesAny(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		matched, _ := path.Match(glob, name) // A malformed glob matches nothing.
		return matched
	})
}

// A Wanted is a package as a user names it. Without a version it stands for any.
type Wanted struct {
	Name    string `json:"name"`
	Version string `json:"version,omitempty"`
	// File, if set, is the path of the package. The name is then optional, and checked.
	File string `json:"file,omitempty"`
}

// joined writes the name and the version, if there is one, with a separator between them.
func (w Wanted) joined(separator string) string {
	if w.Version == "" {
		return w.Name
	}
	return w.Name + separator + w.Version
}

// word returns what a manager is given for the package.
func (w Wanted) word(separator string) string { return cmp.Or(w.File, w.joined(separator)) }

// A List is a package database.
type List []Package

func (l List) where(holds func(Package) bool) (found List) {
	for _, p := range l {
		if holds(p) {
			found = append(found, p)
		}
	}
	return found
}

// named returns the entries that a user means by a name, broken ones too.
func (l List) named(name string) List {
	if found := l.where(func(p Package) bool { return p.isNamed(name) }); found != nil {
		return found
	}
	return l.where(func(p Package) bool { return slices.Contains(p.Aliases, name) })
}

func (l List) matching(w Wanted) List {
	return l.named(w.Name).where(func(p Package) bool { return w.Version == "" || p.hasVersion(w.Version) })
}

// has reports whether a package that a user means is wholly installed.
func (l List) has(w Wanted) bool { return len(l.matching(w).Versions()) > 0 }

// hasSome reports whether a package is there in any version or state. A name may end in another version, as rpm's do.
func (l List) hasSome(name string) bool {
	return len(l.named(name)) > 0 || slices.ContainsFunc(l, func(p Package) bool {
		version, isVersioned := strings.CutPrefix(name, p.Name+"-")
		isRPM := strings.HasPrefix(p.Qualified, p.Name+".")
		return isRPM && isVersioned && strings.IndexFunc(version, unicode.IsDigit) == 0
	})
}

// Versions returns what is wholly installed.
func (l List) Versions() Versions {
	all := map[string][]string{}
	for _, p := range l {
		if !p.Broken {
			all[p.key()] = append(all[p.key()], p.Version)
		}
	}
	versions := Versions{}
	for key, found := range all {
		slices.Sort(found)
		versions[key] = strings.Join(slices.Compact(found), ",")
	}
	return versions
}

// Version returns the installed version of a package, or "". Of several architectures it is the machine's own.
func (l List) Version(name string) string {
	found := l.named(name)
	if len(found) == 0 {
		return ""
	}
	versions := found.Versions()
	return cmp.Or(versions[found[0].Name], versions[found[0].key()])
}

// changesTo returns how a later reading differs. A broken package that has gone, or has a new version, had its old one.
func (l List) changesTo(after List) map[string]Change {
	before := l.Versions()
	for _, p := range l.where(func(p Package) bool { return p.Broken }) {
		if len(after.matching(Wanted{Name: p.Qualified, Version: p.Version})) == 0 {
			before[p.key()] = p.Version
		}
	}
	return Changes(before, after.Versions())
}
