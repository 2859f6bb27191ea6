#!/bin/sh
set -e
# A minion that came first would have made this for root alone.
install -d -m 755 /var/lib/brine
if [ "@ROLE@" != minion ]; then
  user=@NAME@ home=/var/lib/brine/@ROLE@
  [ "@ROLE@" != master ] || user=brine
  getent group $user >/dev/null || groupadd --system $user
  getent passwd $user >/dev/null || useradd --system --gid $user --no-create-home --home-dir $home --shell /usr/sbin/nologin $user
  install -d -m 700 -o $user -g $user $home
fi
# A first install starts nothing, as it is not configured yet.
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
  # The daemon may be running this very upgrade, so the upgrade does not wait for it to stop or to be ready.
  systemctl --no-block try-restart @NAME@.service
fi
