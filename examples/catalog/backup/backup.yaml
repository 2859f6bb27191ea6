kind: runbook
name: backup
description: Write an encrypted archive of /etc on each database server.
inputs:
  keep_days: {type: integer, min: 1, max: 90, default: 14}
job:
  tgt: N@db
  tgt_type: compound
  batch: 2
  deadline: 1h
  stored_secrets: [BACKUP_PASSWORD]
  fun: cmd.script
  kwarg:
    source: backup.sh
    env: {KEEP_DAYS: '${{ inputs.keep_days }}'}
---
kind: schedule
name: nightly
cron: '0 2 * * *'
timezone: Europe/Berlin
runbook: backup
start_within: 2h
