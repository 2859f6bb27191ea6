# For all daemons: the build fills in each one's name and role.
name: '@NAME@'
arch: ${ARCH}
version: ${VERSION}
maintainer: The Brine authors
section: admin
description: The @ROLE@ of Brine, a batch orchestrator
contents:
  - {src: '@NAME@', dst: /usr/bin/@NAME@}
  - {src: ../common/man/@NAME@.8.gz, dst: /usr/share/man/man8/}
  - {src: '@HERE@/@NAME@.service', dst: /usr/lib/systemd/system/, file_info: {mode: 0644}}
  - {src: '@HERE@/@ROLE@.yaml', dst: /etc/brine/, type: config|noreplace, file_info: {mode: @MODE@}}
overrides:
  deb: {depends: [passwd]}
  rpm: {depends: [/usr/sbin/useradd]}
scripts:
  postinstall: ../common/@NAME@/installed.sh
  preremove: ../common/@NAME@/removing.sh
