package packages

import (
	"encoding/xml"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

type zypper struct{ rpm }

// zypper's exit statuses that are no failure. Those from 100 to 102 say that patches or a reboot are due.
const (
	zypperRunAgain     = 103 // It has upgraded itself, and nothing else yet.
	zypperSkippedRepo  = 106
	zypperScriptFailed = 107
)

func (zypper) describe() habits {
	return habits{
		fine:   []int{100, 101, 102, zypperRunAgain, zypperSkippedRepo, zypperScriptFailed},
		locked: anyLine(`.*System management is locked`),
		progress: anyLine(
			`Loading repository data`, `Reading installed packages`, `Resolving package dependencies`,
			`Overall download`,
			`Continue\?`, `Retrieving package`, `In cache `, `\d+ (new )?packages? to `, `.*\[\.*done\]$`,
			`The following .* going to be .*(\n  .*)*`,
		),
	}
}

// zypperDo leaves the lists as they are, so that only a refresh depends on the repositories' being in reach.
func zypperDo(words ...string) []string {
	return append([]string{"zypper", "--non-interactive", "--no-refresh"}, words...)
}

var zypperRepository = regexp.MustCompile(`(?m)^(?:Building repository '(.*)' cache|Repository '(.*)' is up to date)`)

func (z zypper) refresh() (Repositories, error) {
	ended, err := z.prepare("zypper", "--non-interactive", "refresh")
	if ended.status == zypperSkippedRepo {
		err = &failure{ended.status, z.cause("zypper", ended)}
	}
	repositories := Repositories{}
	for _, match := range zypperRepository.FindAllStringSubmatch(ended.output, -1) {
		repositories[match[1]+match[2]] = new(match[1] != "")
	}
	return repositories, err
}

// A zypperStream is what Brine reads of zypper's XML.
type zypperStream struct {
	Updates []struct {
		Kind    string `xml:"kind,attr"`
		Name    string `xml:"name,attr"`
		Arch    string `xml:"arch,attr"`
		Edition string `xml:"edition,attr"`
	} `xml:"update-status>update-list>update"`
	Locks []string `xml:"locks>lock>name"`
	// Summary has lists such as to-install and to-remove.
	Summary struct {
		Lists []struct {
			XMLName  xml.Name
			Packages []struct {
				Type    string `xml:"type,attr"`
				Name    string `xml:"name,attr"`
				Arch    string `xml:"arch,attr"`
				Edition string `xml:"edition,attr"`
			} `xml:"solvable"`
		} `xml:",any"`
	} `xml:"install-summary"`
}

func (z zypper) ask(words ...string) (stream zypperStream, err error) {
	ended, err := z.prepare(zypperDo(append([]string{"--xmlout"}, words...)...)...)
	if err != nil {
		return stream, err
	}
	// sudo may have printed a warning first.
	if err := xml.Unmarshal([]byte(ended.output[max(strings.Index(ended.output, "<?xml"), 0):]), &stream); err != nil {
		return stream, fmt.Errorf("cannot read what zypper %s says: %w", words[0], err)
	}
	return stream, nil
}

func (z zypper) upgrades() (Versions, error) { return z.updates("list-updates") }

func (z zypper) newer(security bool) (Versions, error) {
	if security {
		return z.updates("list-patches", "--category", "security")
	}
	return z.updates("list-updates", "--all")
}

func (z zypper) updates(words ...string) (Versions, error) {
	native, err := z.native()
	if err != nil {
		return nil, err
	}
	stream, err := z.ask(words...)
	updates := Versions{}
	for _, u := range stream.Updates {
		updates[rpmPackage(u.Name, u.Arch, native).key()] = u.Edition
	}
	return updates, err
}

func (z zypper) change(o Order) error {
	words, err := z.words(o)
	if err != nil {
		return err
	}
	// It upgrades itself first, and the rest only when it is run again.
	for range 2 {
		if o.Action != Remove {
			download := zypperDo(slices.Insert(slices.Clone(words), 1, "--download-only")...)
			if _, err := z.prepare(download...); err != nil {
				return err
			}
		}
		ended, err := z.commit(zypperDo(words...)...)
		if err != nil {
			return err
		}
		if ended.status == zypperSkippedRepo || ended.status == zypperScriptFailed {
			z.warn("%s", z.cause("zypper", ended))
		} else {
			z.warnOfScripts(ended.output)
		}
		if ended.status != zypperRunAgain || len(o.Packages) > 0 {
			break
		}
	}
	return nil
}

// words returns zypper's command for an order, with the verb first.
func (z zypper) words(o Order) ([]string, error) {
	const agree = "--auto-agree-with-licenses"
	var names []string
	for _, wanted := range o.Packages {
		names = append(names, wanted.word("="))
	}
	switch {
	case o.Action == Remove:
		return append([]string{"remove"}, names...), nil
	case o.Action == Install:
		words := []string{"install", agree}
		if !o.OnlyUpgrade {
			words = append(words, "--oldpackage")
		}
		if o.hasFiles() { // Neither apt nor dnf asks a file for a signature.
			words = append(words, "--allow-unsigned-rpm")
		}
		return append(words, names...), nil
	case o.Security:
		patches, err := z.updates("list-patches", "--all")
		if err == nil && len(patches) == 0 {
			err = errNoAdvisories
		}
		// Without the last, it skips every patch that asks for a reboot, as the kernel's do.
		return []string{"patch", agree, "--category", "security", "--with-interactive"}, err
	case o.Dist:
		return []string{"dist-upgrade", agree}, nil
	default:
		return append([]string{"update", agree}, names...), nil
	}
}

func (z zypper) holds() ([]string, error) {
	stream, err := z.ask("locks")
	return stream.Locks, err
}

func (z zypper) hold(names []string, on bool) error {
	verb := map[bool]string{true: "addlock", false: "removelock"}[on]
	_, err := z.commit(zypperDo(append([]string{verb}, names...)...)...)
	return err
}
