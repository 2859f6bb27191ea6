# Build on a borrowed machine, and pack on another beside it:
#   brine flow run examples/provider/build.yaml
steps:
  build:
    nodes: {label: builder, provider: west}
    hold: true # It stays until pack has ended.
    fun: cmd.run
    arg: ['echo "built on $BRINE_MINION_ID"']
  pack:
    needs: [build]
    nodes: {label: builder} # It prefers the provider of build.
    fun: cmd.run
    kwarg: {cmd: 'echo "fetched from $FROM"', env: {FROM: '${{ steps.build.minions }}'}}
