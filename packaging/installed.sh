#!/bin/sh
set -e
# A minion that came first would have made this for root alone.
install -d -m 755 /var/lib/brine
if [ "@NAME@" = brine-master ]; then
  getent group brine >/dev/null || groupadd --system brine
  getent passwd brine >/dev/null || useradd --system --gid brine --no-create-home --home-dir /var/lib/brine/master --shell /usr/sbin/nologin brine
  install -d -m 700 -o brine -g brine /var/lib/brine/master
fi
# A first install starts nothing, as it is not configured yet.
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
  # The daemon may be running this very upgrade, so the upgrade does not wait for it to stop or to be ready.
  systemctl --no-block try-restart @NAME@.service
fi
