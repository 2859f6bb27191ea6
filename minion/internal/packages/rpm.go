package packages

import (
	"regexp"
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
			p.Version, p.Since = f[2], unixTime(f[3:])
			list = append(list, p)
		}
	}
	return list
}

// The 32-bit processors have many names each, of which rpm's %{_arch} gives only one.
var families = map[string]*regexp.Regexp{"i386": regexp.MustCompile(`^i\d86$`), "arm": regexp.MustCompile(`^arm`)}

func rpmPackage(name, arch, native string) Package {
	if arch == "(none)" { // A signing key.
		return Package{Name: name, Qualified: name}
	}
	own := arch == "noarch" || strings.HasPrefix(arch, native) || families[native] != nil && families[native].MatchString(arch)
	return Package{Name: name, Qualified: name + "." + arch, Foreign: !own}
}

// scriptFailure matches rpm's word on a script that has failed after its package was in place, which fails nothing.
var scriptFailure = anyLine(`error: lua script failed`, `(error|warning): %\w+\(.*scriptlet failed`)

func (r rpm) warnOfScripts(output string) {
	r.warnings = append(r.warnings, scriptFailure.FindAllString(output, causeLines)...)
}

// archSuffix matches the architectures that may follow a name, which may well have other dots.
var archSuffix = regexp.MustCompile(`\.(noarch|x86_64(_v\d)?|i\d86|aarch64|armv\w+|ppc(64(le)?)?|s390x?|riscv64)$`)

// splitArch returns a name without its architecture, and that with its dot.
func splitArch(name string) (plain, suffix string) {
	suffix = archSuffix.FindString(name)
	return strings.TrimSuffix(name, suffix), suffix
}
