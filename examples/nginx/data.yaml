# Values for nginx.conf.j2. Apply them with `brine catalog apply data.yaml`.
kind: data
name: web
tgt: web*
values:
  nginx: {port: 8080, root: /var/www/html}
---
kind: data
name: web2
tgt: web2
priority: 10
values:
  nginx: {workers: 4}
