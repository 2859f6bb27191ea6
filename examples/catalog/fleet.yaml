# A small team's whole set-up. Store its three secrets, and then apply the folder:
#
#   brine secrets set BACKUP_PASSWORD
#   brine secrets set OPS_URL                                  # where notifications go
#   echo "whsec_$(openssl rand -base64 32)" | tee signing.key | brine secrets set OPS_HOOK
#   brine catalog apply examples/catalog
kind: nodegroup
name: web
tgt: G@role:web
---
kind: nodegroup
name: db
tgt: db*    # By id, since these get a secret, and a minion can claim any grain.
---
kind: provider
name: ci
labels:
  tester: {tgt: G@role:test}
---
kind: notifier
name: ops
when: [job.failed, job.needs_approval, schedule.missed, trigger.stopped]
of: [backup, prepare-host, check-app, restart-web]    # Not the commands that people type.
url_secret: OPS_URL
secret: OPS_HOOK
