package functions

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/brine/brine/minion/internal/packages"
)

var errNoPackage = errors.New("name a package, or several; to give each a version, write pkgs='[{NAME: VERSION}, ...]'")

// packageArgs name packages in any of Salt's ways.
type packageArgs struct {
	Names []string `arg:"package,rest"`
	Name  *string  `arg:"name,keyword"`
	// Pkgs has names, or maps of a name to a version.
	Pkgs []any `arg:"pkgs,keyword"`
}

type versionedArgs struct {
	packageArgs
	Version *string `arg:"version,keyword"`
}

func (args versionedArgs) version() string { return *cmp.Or(args.Version, new("")) }

// hasBlankVersion reports whether a version is given and empty, as a variable that is not set leaves it.
func (args versionedArgs) hasBlankVersion() bool {
	for _, item := range args.Pkgs {
		pinned, _ := item.(map[string]any)
		for _, version := range pinned {
			if version == nil || version == "" {
				return true
			}
		}
	}
	return args.Version != nil && *args.Version == ""
}

func (args packageArgs) given() bool {
	return args.Names != nil || args.Name != nil || args.Pkgs != nil
}

// wanted returns each package with its own version, or else the one that is given. A name may come several times.
func (args packageArgs) wanted(version string) (all []packages.Wanted, err error) {
	words := strings.Join(args.Names, ",")
	if args.Name != nil {
		words += "," + *args.Name
	}
	for name := range strings.FieldsFuncSeq(words, func(r rune) bool { return r == ',' }) {
		all = append(all, packages.Wanted{Name: name, Version: version})
	}
	for _, item := range args.Pkgs {
		pinned, isMap := item.(map[string]any)
		if !isMap {
			all = append(all, packages.Wanted{Name: fmt.Sprint(item), Version: version})
		}
		for _, name := range slices.Sorted(maps.Keys(pinned)) {
			all = append(all, packages.Wanted{Name: name, Version: fmt.Sprint(cmp.Or[any](pinned[name], ""))})
		}
	}
	for _, p := range all {
		// To all but apt, NAME.rpm is a file.
		if !isPackageWord(p.Name) || strings.HasSuffix(p.Name, ".rpm") || p.Version != "" && !isPackageWord(p.Version) {
			return nil, fmt.Errorf("%.80q is not a package's name and version; give them like nginx version=1.22.1-9, "+
				"or a file with sources=PATH", strings.TrimSpace(p.Name+" "+p.Version))
		}
	}
	all = slices.Compact(all)
	if version != "" && len(all) > 1 {
		return nil, errNoPackage
	}
	return all, nil
}

func (args packageArgs) required(version string) ([]packages.Wanted, error) {
	all, err := args.wanted(version)
	if err == nil && len(all) == 0 {
		err = errNoPackage
	}
	return all, err
}

func (args packageArgs) unversioned() ([]packages.Wanted, error) {
	all, err := args.wanted("")
	if slices.ContainsFunc(all, func(p packages.Wanted) bool { return p.Version != "" }) {
		return nil, errors.New("this function takes no version; pkg.install does")
	}
	return all, err
}

// isPackageWord refuses what a package manager would take for an option, a pattern, a path or a URL.
// To apt, a word that ends in a hyphen asks for the opposite.
func isPackageWord(word string) bool {
	const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	return word != "" && strings.Contains(alphanumeric, word[:1]) && strings.Trim(word, alphanumeric+"+-._:~^") == "" &&
		!strings.HasSuffix(word, "-")
}

// files returns the packages in sources, which is a path or a list of paths and of Salt's {NAME: PATH}.
func (args installArgs) files(env Env) (all []packages.Wanted, err error) {
	items, isList := args.Sources.([]any)
	if !isList {
		items = []any{args.Sources}
	}
	for _, item := range items {
		named, isMap := item.(map[string]any)
		if !isMap {
			named = map[string]any{"": item}
		}
		for _, name := range slices.Sorted(maps.Keys(named)) {
			all = append(all, packages.Wanted{Name: name, File: fmt.Sprint(named[name])})
		}
	}
	if len(all) == 0 || args.given() || args.Version != nil {
		return nil, errors.New("sources: give one file or more, and no names or version beside them")
	}
	sent := env.File
	for i, p := range all {
		if filepath.IsAbs(p.File) {
			continue
		}
		if sent == "" || strings.Contains(strings.TrimPrefix(p.File, "brine://"), "://") {
			return nil, fmt.Errorf("sources: %.80q is not at hand; give absolute paths on the minion, "+
				"and at most one file from the master, as brine://PATH or with --file", p.File)
		}
		// The managers know a package by the end of its name.
		all[i].File = filepath.Join(env.Dir, "package"+filepath.Ext(p.File))
		if err := os.Symlink(sent, all[i].File); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		sent = ""
	}
	for _, p := range all {
		if extension := filepath.Ext(p.File); extension != ".deb" && extension != ".rpm" {
			return nil, errors.New("sources: the name of a package's file ends in .deb or .rpm; rename it")
		}
	}
	return all, nil
}
