# Each host's DPU sums its four ranks, so one copy leaves by the uplink and the host sums nothing.
version: 1
nodes:
  s0: {role: switch, memory: 32MiB}
  d0: {role: dpu, memory: 16MiB}
  d1: {role: dpu, memory: 16MiB}
  h0: {role: host}
  h1: {role: host}
links:
  - {ends: [h0, d0], rate: 400Mbit}
  - {ends: [h1, d1], rate: 400Mbit}
  - {ends: [d0, s0], rate: 50Mbit}
  - {ends: [d1, s0], rate: 50Mbit}
jobs:
  all: {workers: [h0, h1], ranks_per_host: 4, root: s0}
