# Sets the keys that the examples in conf/fabrics leave at their defaults. It is only ever planned.
version: 1
nodes:
  s0: {role: switch, memory: 64MiB, aggregate_rate: 7Gbit, management: "127.0.0.1:9480"}
  h0: {role: host, address: 10.0.0.2, gpus: 8, cpus: 96, memory: 8MiB, management: /run/h0.sock}
  h1: {role: host, address: 10.0.1.2}
links:
  - {ends: [h0, s0], rate: 10Gbit, mtu: 9000, addresses: ["-", 10.0.0.1], ports: ["-", p0]}
  - {ends: [h1, s0], rate: 25Gbit, mtu: 4200, addresses: ["-", 10.0.1.1], ports: ["-", p1]}
jobs:
  train: {workers: [h0, h1], ranks_per_host: [2, 1], root: [s0], memory: reserved}
telemetry: {stamp: off}
controller:
  listen: "127.0.0.1:4801"
  tenants: {vision: {token_file: token.txt, memory: 32MiB, max_jobs: 2}}
  management: {socket: /run/every-key.sock, listen: "127.0.0.1:9481", token_file: token.txt}
agents: {token_file: token.txt, port: 4798}
