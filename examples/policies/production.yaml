# Policies for production, whoever submits the job:
#   brine catalog apply examples/policies/production.yaml
# Pin the grains env, role and rack first, so that no machine can talk its way out.
kind: policy
name: prod-web
tgt: G@env:prod and G@role:web
max_unavailable: {total: 25%, per: {rack: 1}}
gate: # No machine is taken out while an alert is firing.
  fun: cmd.run
  arg: ['test "$(amtool -o json alert query severity=page)" = "[]"']
  run_on: mon01
---
kind: policy
name: prod-db
tgt: G@env:prod and G@role:db
max_unavailable: {total: 1}
windows:
  - {cron: '0 22 * * 1-4', for: 6h, timezone: Europe/Berlin}
approvals: {count: 2, from: [dba-*], expire: 24h}
