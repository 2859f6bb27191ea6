package grains

import (
	"cmp"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A distribution is an operating system as Salt names it. The release and the codename may be empty.
type distribution struct {
	os, family, fullName, release, codename string
}

func (d distribution) addTo(grains map[string]any) {
	grains["os"] = d.os
	grains["os_family"] = d.family
	grains["osfullname"] = d.fullName
	grains["osrelease"] = d.release
	grains["oscodename"] = d.codename
	if d.release == "" {
		return
	}
	version, _, _ := strings.Cut(d.release, ".")
	if major, err := strconv.Atoi(version); err == nil {
		grains["osmajorrelease"] = major
		version = strconv.Itoa(major)
	}
	switch d.os {
	case "Debian", "Raspbian", "AlmaLinux":
		grains["osfinger"] = d.os + "-" + version
	case "Ubuntu", "Pop", "NixOS": // Two releases of one year have little in common.
		grains["osfinger"] = d.fullName + "-" + d.release
	default:
		grains["osfinger"] = d.fullName + "-" + version
	}
}

// releaseFiles is what a Linux system says about itself.
type releaseFiles struct {
	os  map[string]string // From os-release.
	lsb map[string]string // From lsb-release, if that names a distribution.
	// vendor is from an older file of the distribution's own, such as redhat-release. It has no os or family.
	vendor distribution
}

// readDistribution prefers the same files as Salt 3006.
func readDistribution(root fs.FS) distribution {
	files := releaseFiles{
		os:     parseVariables(cmp.Or(readText(root, "etc/os-release"), readText(root, "usr/lib/os-release"))),
		lsb:    parseVariables(readText(root, "etc/lsb-release")),
		vendor: readVendorRelease(root),
	}
	if files.lsb["DISTRIB_ID"] == "" {
		files.lsb = nil
	}
	ids := strings.Fields(files.os["ID"] + " " + files.os["ID_LIKE"])

	var d distribution
	d.fullName = cmp.Or(files.os["NAME"], files.lsb["DISTRIB_ID"], files.vendor.fullName, "Linux")
	d.os = osName(d.fullName)
	d.release = files.release()
	if d.release == "" && slices.Contains(ids, "debian") { // Testing and unstable have no number.
		d.release = readText(root, "etc/debian_version")
	}
	d.codename = files.codename(d.os)
	d = withSUSENames(d, files.os)
	d.family = osFamily(d.os, ids)
	return d
}

// vendorLine matches "CentOS Linux release 7.9.2009 (Core)".
var vendorLine = regexp.MustCompile(`^(.+?) release (\d\S*)(?:.*\((.+)\))?`)

func readVendorRelease(root fs.FS) distribution {
	for _, path := range []string{"etc/centos-release", "etc/redhat-release", "etc/gentoo-release"} {
		match := vendorLine.FindStringSubmatch(readText(root, path))
		if match != nil {
			return distribution{fullName: match[1], release: match[2], codename: match[3]}
		}
	}
	if exists(root, "etc.defaults/synoinfo.conf") {
		version := parseVariables(readText(root, "etc.defaults/VERSION"))
		if version["majorversion"] != "" {
			release := version["majorversion"] + "." + version["minorversion"] + "-" + version["buildnumber"]
			return distribution{fullName: "Synology", release: release}
		}
	}
	return distribution{}
}

func (f releaseFiles) release() string {
	release := cmp.Or(f.lsb["DISTRIB_RELEASE"], f.os["VERSION_ID"])
	words := strings.Fields(f.os["PRETTY_NAME"])
	switch {
	case strings.HasPrefix(f.os["PRETTY_NAME"], "CentOS Linux "): // Its os-release has only the major number.
		return cmp.Or(f.vendor.release, release)
	case f.os["ID"] == "mendel" && len(words) > 2: // As in "Mendel GNU/Linux 5 (Eagle)".
		return cmp.Or(release, words[2])
	default:
		return cmp.Or(release, f.vendor.release)
	}
}

// versionName matches the name in "9.3 (Plow)" and in "14.04 LTS, Trusty Tahr".
var versionName = regexp.MustCompile(`\((\D+)\)|,\s*(\D+)`)

func (f releaseFiles) codename(os string) string {
	if f.lsb["DISTRIB_CODENAME"] != "" {
		return f.lsb["DISTRIB_CODENAME"]
	}
	if codename, declared := f.os["VERSION_CODENAME"]; declared { // Fedora declares that it has none.
		return codename
	}
	if os == "AstraLinuxSE" {
		return f.os["VARIANT_ID"]
	}
	// Where there is no codename Salt gives the whole pretty name, except on these.
	pretty := f.os["PRETTY_NAME"]
	excepted := os == "Rocky" || os == "AlmaLinux" || strings.Contains(pretty, "Red Hat") || f.lsb != nil
	if pretty != "" && !excepted {
		return pretty
	}
	if match := versionName.FindStringSubmatch(f.os["VERSION"]); match != nil {
		return cmp.Or(match[1], match[2])
	}
	return f.vendor.codename
}

// suseCPE matches both forms of the CPE_NAME of a SUSE product, and gives the vendor and the version.
var suseCPE = regexp.MustCompile(`^cpe:(?:/|2\.3:)\w:(suse|opensuse):[^:]*:([^:*]*)`)

// withSUSENames gives all of SUSE's products one os, as Salt does. It returns any other distribution unchanged.
func withSUSENames(d distribution, osRelease map[string]string) distribution {
	match := suseCPE.FindStringSubmatch(osRelease["CPE_NAME"])
	if match == nil {
		return d
	}
	d.os = "SUSE"
	if match[1] == "opensuse" {
		d.release = cmp.Or(match[2], d.release)
	}
	// From 6.2 on, SUSE Linux Micro calls itself SLES in the standard variables.
	product := osRelease["SUSE_SUPPORT_PRODUCT"]
	version := osRelease["SUSE_SUPPORT_PRODUCT_VERSION"]
	if product != "" && version != "" {
		d.release = version
		d.codename = cmp.Or(osRelease["SUSE_PRETTY_NAME"], product+" "+version)
	}
	switch {
	case product == "SUSE Linux Micro":
		d.fullName = "SL-Micro"
	case d.fullName == "openSUSE Leap":
		d.fullName = "Leap"
	case osRelease["VERSION"] == "Tumbleweed":
		d.fullName = "Tumbleweed"
	}
	return d
}
