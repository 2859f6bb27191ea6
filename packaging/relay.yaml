# The settings of brine-relay. /usr/share/doc/brine/sites.md, of the package brine, lists them.

# The file from `brine sites add`, which the user brine-relay must be able to read. It does not start without that.
site: /etc/brine/site.yaml

log_level: info
