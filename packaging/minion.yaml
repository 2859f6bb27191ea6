# The settings of brine-minion. /usr/share/doc/brine/configuration.md, of the package brine, lists them.

# The masters. It does not start without one.
#master: [brine.example.com]

# From `brine keys token`. Without one, accept its key with `brine keys accept`.
#token: TOKEN

log_level: info
