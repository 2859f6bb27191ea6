kind: runbook
name: prepare-host
description: Give a new machine what every machine has.
job:
  tgt: '*'
  batch: 20
  fun: cp.get_file
  arg: [motd, /etc/motd]
---
kind: trigger
name: first-boot
when: minion.enrolled
runbook: prepare-host
---
kind: runbook
name: check-app
description: Check that the application runs.
job:
  tgt: N@web
  tgt_type: compound
  fun: service.status
  arg: [app]
  until: {timeout: 20s}
---
kind: trigger
name: after-boot
when: minion.booted
tgt: N@web
runbook: check-app
cooldown: 10m
