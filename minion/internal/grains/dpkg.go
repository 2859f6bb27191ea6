package grains

import (
	"io/fs"
	"strings"
)

// dpkgArch returns what `dpkg --print-architecture` prints, which is the architecture of the package dpkg itself.
// The kernel cannot tell: an armhf system often runs on an arm64 kernel. It is empty if dpkg is not installed.
func dpkgArch(root fs.FS) string {
	var name string
	var installed bool
	for line := range readLines(root, "var/lib/dpkg/status") {
		field, value, _ := strings.Cut(line, ": ")
		switch field {
		case "Package":
			name = value
		case "Status":
			installed = !strings.HasSuffix(value, " config-files") && !strings.HasSuffix(value, " not-installed")
		case "Architecture":
			if name == "dpkg" && installed {
				return value
			}
		}
	}
	return ""
}
