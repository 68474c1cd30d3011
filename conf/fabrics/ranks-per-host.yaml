# Each host sums its own four ranks, so one copy leaves it.
version: 1
nodes:
  s0: {role: switch, memory: 32MiB}
  h0: {role: host}
  h1: {role: host}
links:
  - {ends: [h0, s0], rate: 50Mbit}
  - {ends: [h1, s0], rate: 50Mbit}
jobs:
  all: {workers: [h0, h1], ranks_per_host: 4}
