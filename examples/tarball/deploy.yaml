# Unpack a release beside the others, and switch a link to it. A host that then fails its check is switched back.
name: shop
inputs: {version: null}
steps:
  release:
    tgt: web*
    batch: 1
    max_failures: 0
    calls:
      - fun: archive.extracted
        kwarg:
          name: /srv/shop/releases/${{ inputs.version }}
          source: shop-${{ inputs.version }}.tar.gz
          strip_components: 1
      - name: switch
        fun: file.symlink
        kwarg:
          name: /srv/shop/current
          target: releases/${{ inputs.version }}
          revert_on_failure: true
      - {fun: service.reload, arg: [nginx], if_changed: switch}
      - name: check
        fun: cmd.run
        arg: ['curl -fsS -o /dev/null "localhost:$PORT"']
        env_from: {PORT: data.nginx.port}
        until: {timeout: 5s, stable: 1s}
    on_failure:
      - {fun: service.reload, arg: [nginx], if_changed: switch}
