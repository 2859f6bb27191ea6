# The settings of brine-master, all optional. /usr/share/doc/brine/configuration.md lists them.

listen: ':4555'

# The name by which minions and users reach this master.
#advertise: [brine.example.com]

# Health checks and metrics, which need no login.
#http: 127.0.0.1:4580
