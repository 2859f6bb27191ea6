# yaml-language-server: $schema=../../docs/workflow.schema.json
#
# Release the shop: build, migrate, and then the web servers and the workers side by side.
#   brine flow plan examples/release/shop.yaml --set version=1.10
#   brine flow apply examples/release/shop.yaml --set version=1.10
# If a step fails, the last version that succeeded is put back. `shopctl` stands for your own tooling.
name: shop
inputs: {version: null}
locks: [shop]
rollback_on_failure: true
steps:
  build:
    tgt: builder
    fun: cmd.run
    kwarg: {cmd: shopctl build "$V", env: {V: '${{ inputs.version }}'}}
  migrate:
    needs: [build]
    tgt: db01
    locks: [db]
    fun: cmd.run
    kwarg: {cmd: shopctl migrate "$R", env: {R: '${{ steps.build.return }}'}}
    undo: {fun: cmd.run, arg: [shopctl migrate --down]}
  web:
    needs: [migrate]
    workflow: web.yaml
    with: {release: '${{ steps.build.return }}'}
  workers:
    needs: [migrate]
    tgt: worker*
    batch: 50%
    fun: cmd.run
    kwarg: {cmd: shopctl install "$R", env: {R: '${{ steps.build.return }}'}}
    undo: {fun: cmd.run, arg: [shopctl remove]}
