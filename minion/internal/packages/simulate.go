package packages

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

// simulate reports what the manager says that it would do.
func (w *worker) simulate(installed List) error {
	planned, err := w.manager.simulate(w.Order)
	if err != nil {
		return err
	}
	versions := installed.Versions()
	for name, version := range planned {
		if versions[name] != version {
			w.report.Changes[name] = Change{Old: versions[name], New: version}
		}
	}
	return nil
}

// Inst NAME [OLD] (NEW ORIGIN), with no OLD for a new package, and Remv NAME [OLD].
var aptStep = regexp.MustCompile(`(?m)^(?:Inst|Remv) (\S+)(?: \[\S+\])?(?: \((\S+))?`)

func (a apt) simulate(o Order) (Versions, error) {
	words, err := a.words(o)
	if err != nil {
		return nil, err
	}
	ended, err := a.prepare(aptGet(append([]string{"--simulate"}, words...)...)...)
	return pairs(aptStep, ended.output), err
}

func (d dnf) simulate(o Order) (Versions, error) {
	native, err := d.native()
	if err = errors.Join(err, d.refuseHeldFiles(o)); err != nil {
		return nil, err
	}
	words, err := d.words(o)
	if err != nil {
		return nil, err
	}
	command := d.command(append([]string{"--setopt=metadata_expire=-1", "--setopt=*.metadata_expire=-1"}, words...)...)
	command[slices.Index(command, "-y")] = "--assumeno"
	ended, err := d.prepare(command...)
	table, _, wasAsked := strings.Cut(ended.output, "\nTransaction Summary")
	if !wasAsked { // Otherwise its status only says that the answer was no.
		return nil, err
	}
	return readTransaction(table, native), nil
}

var (
	// A heading such as "Installing dependencies:", and the indented rows under it.
	dnfSection = regexp.MustCompile(`(?m)^(Installing|Upgrading|Updating|Downgrading|Removing).*:\n((?: .*\n?)*)`)
	// NAME ARCH VERSION REPOSITORY SIZE, wrapped after a long field.
	dnfRow = regexp.MustCompile(`(?m)^ (\S+)\s+(\w+)\s+(\S+-\S+)\s`)
)

func readTransaction(table, native string) Versions {
	planned := Versions{}
	for _, section := range dnfSection.FindAllStringSubmatch(table, -1) {
		for _, row := range dnfRow.FindAllStringSubmatch(section[2], -1) {
			key := rpmPackage(row[1], row[2], native).key()
			if section[1] != "Removing" {
				planned[key] = strings.TrimPrefix(row[3], "0:")
			} else if planned[key] == "" { // A new kernel pushes out an old one.
				planned[key] = ""
			}
		}
	}
	return planned
}

func (z zypper) simulate(o Order) (Versions, error) {
	native, err := z.native()
	if err != nil {
		return nil, err
	}
	words, err := z.words(o)
	if err != nil {
		return nil, err
	}
	stream, err := z.ask(slices.Insert(words, 1, "--dry-run")...)
	planned := Versions{}
	for _, list := range stream.Summary.Lists {
		for _, p := range list.Packages {
			if p.Type == "package" && list.XMLName.Local == "to-remove" {
				planned[rpmPackage(p.Name, p.Arch, native).key()] = ""
			} else if p.Type == "package" {
				planned[rpmPackage(p.Name, p.Arch, native).key()] = p.Edition
			}
		}
	}
	return planned, err
}
