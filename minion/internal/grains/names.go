package grains

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// osByFullName has the os of distributions whose full name decides it.
var osByFullName = map[string]string{
	"Astra Linux (Orel)":     "AstraLinuxCE",
	"Astra Linux (Smolensk)": "AstraLinuxSE",
	"Pop!_OS":                "Pop",
}

// osByShortName has Salt's os for a name without "Linux" and spaces, in lower case, cut to ten characters.
var osByShortName = map[string]string{
	"alibabaclo": "Alinux",
	"almalinux":  "AlmaLinux",
	"almalinuxk": "AlmaLinux",
	"alt":        "ALT",
	"amazonami":  "Amazon",
	"antergos":   "Antergos",
	"arch":       "Arch",
	"archarm":    "Arch ARM",
	"chapeau":    "Chapeau",
	"cloudlinux": "CloudLinux",
	"cloudserve": "CloudLinux",
	"debian":     "Debian",
	"enterprise": "OEL",
	"fedoraremi": "Fedora",
	"gentoobase": "Gentoo",
	"korora":     "Korora",
	"linuxmint":  "Mint",
	"manjaro":    "Manjaro",
	"manjarolin": "Manjaro",
	"mendel":     "Mendel",
	"neon":       "KDE neon",
	"nilrt":      "NILinuxRT",
	"oracleserv": "OEL",
	"photon":     "VMware Photon OS",
	"pidora":     "Fedora",
	"poky":       "Poky",
	"pop":        "Pop",
	"raspbian":   "Raspbian",
	"redhatente": "RedHat",
	"rocky":      "Rocky",
	"scientific": "ScientificLinux",
	"sles":       "SUSE",
	"slesexpand": "RES",
	"synology":   "Synology",
	"univention": "Univention",
	"virtuozzo":  "Virtuozzo",
	"void":       "Void",
}

// families lists for each os_family the IDs of os-release(5) that belong to it, and each os that Salt puts in it.
var families = map[string]struct{ ids, systems []string }{
	"Debian": {
		ids: []string{"debian", "raspbian", "ubuntu"},
		systems: []string{
			"antiX", "AstraLinuxCE", "AstraLinuxSE", "Cumulus", "Deepin", "Devuan", "elementary", "elementary OS",
			"GCEL", "IDMS", "Kali", "KDE neon", "Linaro", "Mendel", "Mint", "OSMC", "Parrot OS", "Pop", "Raspbian",
			"Trisquel", "TurnKey", "Ubuntu", "Univention",
		},
	},
	"RedHat": {
		ids: []string{"almalinux", "amzn", "centos", "fedora", "ol", "rhel", "rocky"},
		systems: []string{
			"Alinux", "AlmaLinux", "ALT", "Amazon", "CentOS", "CentOS Stream", "Chapeau", "CloudLinux", "FedBerry",
			"Fedora", "GoOSe", "Korora", "OEL", "openEuler", "OVS", "RES", "Rocky", "Sangoma", "ScientificLinux",
			"Virtuozzo", "VMware Photon OS", "XCP", "XCP-ng", "XenServer",
		},
	},
	"Suse": {
		ids: []string{"opensuse", "opensuse-leap", "opensuse-tumbleweed", "sles", "suse"},
		systems: []string{
			"openSUSE", "openSUSE Leap", "openSUSE Tumbleweed", "SLED", "SLES_SAP", "SUSE", "SUSE Enterprise Server",
		},
	},
	"Arch": {
		ids:     []string{"arch"},
		systems: []string{"Antergos", "Arch ARM", "EndeavourOS", "Manjaro", "Manjaro ARM"},
	},
	"Alpine":    {ids: []string{"alpine"}},
	"Bluewhite": {systems: []string{"Bluewhite64"}},
	"Gentoo":    {ids: []string{"gentoo"}, systems: []string{"Funtoo"}},
	"Mandriva":  {systems: []string{"Mandrake"}},
	"Slackware": {systems: []string{"Slamd64"}},
	"VMware":    {systems: []string{"VMwareESX"}},
}

var wordLinux = regexp.MustCompile(`(?i)\W(gnu/)?linux`)

// osName returns Salt's os for a distribution's full name.
func osName(fullName string) string {
	name := strings.TrimSpace(wordLinux.ReplaceAllString(fullName, ""))
	short := strings.ToLower(strings.ReplaceAll(name, " ", ""))
	short = short[:min(len(short), 10)]
	return cmp.Or(osByFullName[fullName], osByShortName[short], name, fullName)
}

// osFamily returns the os_family, given a distribution's own ID and then those that it says it is like.
// The family chooses the package manager, so the IDs come first: Salt goes by the os alone, and makes each
// derivative that it has not heard of a family of its own.
func osFamily(os string, ids []string) string {
	for _, id := range ids {
		for family, members := range families {
			if slices.Contains(members.ids, id) {
				return family
			}
		}
	}
	for family, members := range families {
		if slices.Contains(members.systems, os) {
			return family
		}
	}
	return os
}
