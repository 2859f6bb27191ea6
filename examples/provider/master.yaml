# Two providers that make machines, and one that lends what is there. Put local-node on the launchers' PATH.
providers:
  - name: east
    launchers: east*
    max_nodes: 3
    labels:
      builder: {create: local-node create, delete: local-node delete, cores: 4, ram: 8192}
  - name: west
    launchers: west*
    max_nodes: 4
    max_concurrency: 2
    labels:
      builder: {create: local-node create, delete: local-node delete, cores: 2, ram: 4096}
  - name: rack
    labels:
      tester: {tgt: 'test*'}
