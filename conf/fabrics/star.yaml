# Eight hosts on one aggregating switch. The links are slow enough for two cores to fill them all.
#   sudo weir lab up conf/fabrics/star.yaml
#   sudo weir lab run all -- weir bench allreduce -b 1M -e 16M
version: 1
nodes:
  s0: {role: switch, memory: 64MiB}
  h0: {role: host}
  h1: {role: host}
  h2: {role: host}
  h3: {role: host}
  h4: {role: host}
  h5: {role: host}
  h6: {role: host}
  h7: {role: host}
links:
  - {ends: [h0, s0], rate: 50Mbit}
  - {ends: [h1, s0], rate: 50Mbit}
  - {ends: [h2, s0], rate: 50Mbit}
  - {ends: [h3, s0], rate: 50Mbit}
  - {ends: [h4, s0], rate: 50Mbit}
  - {ends: [h5, s0], rate: 50Mbit}
  - {ends: [h6, s0], rate: 50Mbit}
  - {ends: [h7, s0], rate: 50Mbit}
jobs:
  all: {workers: [h0, h1, h2, h3, h4, h5, h6, h7]}
  left: {workers: [h0, h1, h2, h3]}
  right: {workers: [h4, h5, h6, h7]}
