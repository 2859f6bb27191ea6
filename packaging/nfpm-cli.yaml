name: brine
arch: ${ARCH}
version: ${VERSION}
maintainer: The Brine authors
section: admin
description: Runs a command across a fleet, a few machines at a time
contents:
  - {src: brine, dst: /usr/bin/brine}
  - {src: ../common/man/*.1.gz, dst: /usr/share/man/man1/}
  - {src: ../common/brine.bash, dst: /usr/share/bash-completion/completions/brine}
  - {src: ../common/brine.fish, dst: /usr/share/fish/vendor_completions.d/brine.fish}
  - {src: ../common/brine.zsh, dst: /usr/share/zsh/vendor-completions/_brine, packager: deb}
  - {src: ../common/brine.zsh, dst: /usr/share/zsh/site-functions/_brine, packager: rpm}
  - {src: ../common/doc, dst: /usr/share/doc/brine, type: tree}
