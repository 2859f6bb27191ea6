# For the help desk: brine users add helpdesk --allow-runbook 'restart-*' --profile-out helpdesk.yaml
kind: runbook
name: restart-web
description: Restart a service on the web servers, a tenth at a time.
inputs:
  service: {type: enum, values: [app, nginx], default: app}
job:
  tgt: N@web
  tgt_type: compound
  batch: 10%
  max_failures: 0
  locks: [web]
  calls:
    - {fun: service.restart, arg: ['${{ inputs.service }}']}
    - {fun: service.status, arg: ['${{ inputs.service }}'], until: {stable: 2s}}
---
# For the monitoring system: POST /hook/restart-web
kind: trigger
name: restart-web
when: webhook
runbook: restart-web
breaker: {jobs: 5, within: 1h}
