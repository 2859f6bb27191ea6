# Give the production web servers a new config and restart them, one rack after another:
#   brine run -f examples/restart.yaml --file app.conf
# A machine that does not come back gets its old config again, and the rollout stops.
tgt: G@role:web and G@env:prod
tgt_type: compound
batch: 2
group_by: rack
max_failures: 0
deadline: 2m
calls:
  - {name: keep, fun: cmd.run, arg: [cp -p /etc/app.conf /etc/app.conf.old]}
  - {name: configure, fun: cp.get_file, arg: [app.conf, /etc/app.conf]}
  - {name: restart, fun: service.restart, arg: [app]}
  - {name: check, fun: http.query, arg: ['http://localhost:8080/health'], until: {timeout: 2m, interval: 2s, stable: 10s}}
on_failure:
  # If the copy itself failed, nothing has changed and the copy cannot be trusted.
  - {name: put back, fun: cmd.run, arg: [mv /etc/app.conf.old /etc/app.conf], unless: 'test "$BRINE_FAILED_CALL" = keep'}
  - {name: restart again, fun: service.restart, arg: [app], unless: 'test "$BRINE_FAILED_CALL" = keep'}
metadata: {ticket: CHG-1}
