#!/bin/sh
set -e
if [ "@NAME@" = brine-master ] && ! getent passwd brine >/dev/null; then
  useradd --system --user-group --no-create-home --home-dir /var/lib/brine/master --shell /usr/sbin/nologin brine
fi
# A first install starts nothing, as it is not configured yet.
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
  systemctl --no-block try-restart @NAME@.service
fi
