# Patch the production web servers without dropping a request:
#   brine run -f examples/patch.yaml --dry-run
#   brine run -f examples/patch.yaml
# `lb` stands for your balancer's own command, on the minion lb01.
# If the dry run names minions that are too old for a call, upgrade those first.
tgt: G@role:web and G@env:prod
tgt_type: compound
batch: 10%
canary: [1]
max_per: {rack: 1}
max_failures: 2
calls:
  - name: drain
    fun: cmd.run
    arg: ['lb drain "$BRINE_TARGET_ID"']
    run_on: lb01
    # This runs last. A machine that fails stays drained, and `brine cleanups list` names it.
    cleanup: {fun: cmd.run, arg: ['lb enable "$BRINE_TARGET_ID"'], run_on: lb01}
  - {fun: pkg.upgrade, kwarg: {with_new_pkgs: true}} # On Debian and Ubuntu, a new kernel is a new package.
  - {fun: system.reboot, kwarg: {if_required: true}}
  - {fun: http.query, arg: ['http://localhost:8080/health'], until: {timeout: 2m, interval: 2s, stable: 10s}}
