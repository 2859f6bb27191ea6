# Restart an application on a tenth of the production web servers at a time:
#   brine run -f examples/restart.yaml
tgt: G@role:web and G@env:prod
tgt_type: compound
batch: 10%
batch_delay: 5s
deadline: 2m
fun: cmd.run
kwarg:
  cmd: systemctl restart "$UNIT"
  env: {UNIT: app}
metadata: {ticket: CHG-1}
