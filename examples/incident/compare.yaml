# Ask every web server the same questions. With --out grouped, the host that differs comes last.
tgt: web*
calls:
  - {name: release, fun: cmd.run, arg: ['readlink /srv/shop/current']}
  - {name: nginx, fun: pkg.version, arg: [nginx]}
  - name: answer
    fun: cmd.run
    arg: ['curl -s -o /dev/null -w "%{http_code}" "localhost:$PORT"']
    env_from: {PORT: data.nginx.port}
