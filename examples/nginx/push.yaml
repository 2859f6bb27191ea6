# Push nginx's config, one host at a time. A host that then fails its check gets its old config back.
tgt: web*
batch: 1
max_failures: 0
stored_secrets: [STATUS_TOKEN]
calls:
  - name: conf
    fun: file.managed
    kwarg:
      name: /etc/nginx/nginx.conf
      source: nginx.conf.j2
      template: jinja
      mode: '0640'
      validate: nginx -t -c %s
      revert_on_failure: true
  - {fun: service.reload, arg: [nginx], if_changed: conf}
  - name: check
    fun: cmd.run
    arg: ['curl -fsS -o /dev/null "localhost:$PORT"']
    env_from: {PORT: data.nginx.port}
    until: {timeout: 5s, stable: 1s} # The old workers may answer for a moment.
on_failure:
  - {fun: service.reload, arg: [nginx], if_changed: conf}
