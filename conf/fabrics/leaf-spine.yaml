# Two leaves with two hosts each, routed over two spines with ECMP.
version: 1
nodes:
  leaf0: {role: switch, memory: 32MiB}
  leaf1: {role: switch, memory: 32MiB}
  spine0: {role: switch, memory: 32MiB}
  spine1: {role: switch}  # With no memory, it only forwards.
  h0: {role: host}
  h1: {role: host}
  h2: {role: host}
  h3: {role: host}
links:
  - {ends: [h0, leaf0], rate: 50Mbit}
  - {ends: [h1, leaf0], rate: 50Mbit}
  - {ends: [h2, leaf1], rate: 50Mbit}
  - {ends: [h3, leaf1], rate: 50Mbit}
  - {ends: [leaf0, spine0], rate: 100Mbit}
  - {ends: [leaf0, spine1], rate: 100Mbit}
  - {ends: [leaf1, spine0], rate: 100Mbit}
  - {ends: [leaf1, spine1], rate: 100Mbit}
jobs:
  all: {workers: [h0, h1, h2, h3]}  # spine0 is the nearest to all four.
  rack: {workers: [h0, h1]}
  served: {workers: [h0, h1, h2], root: h3}  # A parameter server.
