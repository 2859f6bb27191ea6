#!/bin/sh
set -e
# dpkg says "remove" and rpm "0"; anything else is an upgrade. Keys and jobs are left where they are.
if [ -d /run/systemd/system ] && { [ "$1" = remove ] || [ "$1" = 0 ]; }; then
  systemctl disable --now @NAME@.service
fi
