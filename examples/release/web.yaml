# yaml-language-server: $schema=../../docs/workflow.schema.json
#
# Put a release on the web servers, behind a canary, and then warm their caches.
inputs: {release: null}
steps:
  install:
    tgt: web*
    batch: 25%
    canary: [1]
    max_failures: 0
    calls:
      - {name: install, fun: cmd.run, kwarg: {cmd: shopctl install "$R", env: {R: '${{ inputs.release }}'}}}
      - {name: check, fun: cmd.run, arg: [shopctl check]}
    undo: {fun: cmd.run, arg: [shopctl remove]}
  warm:
    needs: [install]
    tgt: web*
    fun: cmd.run
    kwarg: {cmd: shopctl warm "$R", env: {R: '${{ inputs.release }}'}}
