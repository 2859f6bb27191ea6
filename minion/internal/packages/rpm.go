package packages

import (
	"regexp"
	"slices"
	"strings"
)

// rpm is what dnf, yum and zypper share.
type rpm struct{ *runner }

const rpmFormat = `%{NAME} %{ARCH} %|EPOCH?{%{EPOCH}:}|%{VERSION}-%{RELEASE} %{INSTALLTIME}\n`

func (r rpm) list() (List, error) { return r.read("--all") }

func (r rpm) inspect(path string) (Package, error) { return only(r.read("--package", path)) }

func (r rpm) read(words ...string) (List, error) {
	native, err := r.native()
	if err != nil {
		return nil, err
	}
	text, err := r.query(append([]string{"rpm", "--query", "--queryformat", rpmFormat}, words...)...)
	return readRPM(text, native), err
}

// native returns the machine's own architecture.
func (r rpm) native() (string, error) {
	arch, err := r.query("rpm", "--eval", "%{_arch}")
	return strings.TrimSpace(arch), err
}

// readRPM reads lines in rpmFormat.
func readRPM(text, native string) (list List) {
	for line := range strings.Lines(text) {
		if f := strings.Fields(line); len(f) == 4 {
			p := rpmPackage(f[0], f[1], native)
			p.Version = f[2]
			p.Since = unixTime(f[3:])
			p.Aliases = fullNames(f[0], f[2], f[1])
			list = append(list, p)
		}
	}
	return list
}

// fullNames returns the forms from NAME-VERSION to NAME-EPOCH:VERSION-RELEASE.ARCH, one of which `rpm -q` prints.
func fullNames(name, version, arch string) (names []string) {
	_, bare, _ := strings.Cut(withEpoch(version), ":")
	for _, full := range []string{name + "-" + bare, name + "-" + withEpoch(version)} {
		names = append(names, full[:strings.LastIndexByte(full, '-')], full, full+"."+arch)
	}
	return names
}

func (r rpm) providers(name string) ([]string, error) {
	names, err := r.query("rpm", "--query", "--queryformat", `%{NAME}\n`, "--whatprovides", name)
	if strings.HasPrefix(names, "no package provides") {
		return nil, nil
	}
	return slices.Compact(strings.Fields(names)), err
}

// awaitTurn has nothing to wait for, since rpm lists a package throughout its upgrade.
func (rpm) awaitTurn() error { return nil }

// The 32-bit processors have many names each, of which rpm's %{_arch} gives only one.
var families = map[string]*regexp.Regexp{"i386": regexp.MustCompile(`^i\d86$`), "arm": regexp.MustCompile(`^arm`)}

func rpmPackage(name, arch, native string) Package {
	if arch == "(none)" { // A signing key.
		return Package{Name: name, Plain: name, Qualified: name}
	}
	family := families[native]
	own := arch == "noarch" || strings.HasPrefix(arch, native) || (family != nil && family.MatchString(arch))
	return Package{Name: name, Plain: name, Qualified: name + "." + arch, Foreign: !own}
}

// scriptFailure matches rpm's word on a script that has failed after its package was in place, which fails nothing.
var scriptFailure = anyLine(`error: lua script failed`, `(error|warning): %\w+\(.*scriptlet failed`)

func (r rpm) warnOfScripts(output string) {
	for _, line := range scriptFailure.FindAllString(output, maxWarnings) {
		r.warn("%s", line)
	}
}

// archSuffix matches the architectures that may follow a name, which may well have other dots.
var archSuffix = regexp.MustCompile(`\.(noarch|x86_64(_v\d)?|i\d86|aarch64|armv\w+|ppc(64(le)?)?|s390x?|riscv64)$`)

// splitArch returns a name without its architecture, and that with its dot.
func splitArch(name string) (plain, suffix string) {
	suffix = archSuffix.FindString(name)
	return strings.TrimSuffix(name, suffix), suffix
}
