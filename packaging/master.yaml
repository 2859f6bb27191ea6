# The settings of brine-master, all optional. /usr/share/doc/brine/configuration.md lists them.

listen: ':4555'

# The name by which minions and users reach this master.
#advertise: [brine.example.com]

# The dashboard, salt-api, health checks and metrics. The first two need TLS unless this is loopback.
#http: 127.0.0.1:4580
