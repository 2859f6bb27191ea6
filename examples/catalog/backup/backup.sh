#!/bin/bash
set -euo pipefail
umask 077
dir=/var/backups/etc
mkdir -p "$dir"
archive=$dir/$(date +%F).tar.gz.enc
tar -C / -cz etc | openssl enc -aes-256-cbc -pbkdf2 -pass env:BACKUP_PASSWORD -out "$archive.part"
mv "$archive.part" "$archive"
find "$dir" -name '*.enc' -mtime "+$KEEP_DAYS" -delete
echo "$archive"
