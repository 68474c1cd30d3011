# INT from leaf to leaf. Watch it with:
#   weir lab exec h2 -- weir collect -c conf/fabrics/telemetry.yaml
version: 1
nodes:
  leaf0: {role: switch, memory: 32MiB}
  spine: {role: switch}
  leaf1: {role: switch}
  h0: {role: host}
  h1: {role: host}
  h2: {role: host}
links:
  - {ends: [h0, leaf0], rate: 100Mbit}
  - {ends: [h1, leaf1], rate: 100Mbit}
  - {ends: [h2, leaf0], rate: 100Mbit}
  # With room for INT beside a host's longest packet.
  - {ends: [leaf0, spine], rate: 100Mbit, mtu: 1700}
  - {ends: [spine, leaf1], rate: 50Mbit, mtu: 1700}
jobs:
  pair: {workers: [h0, h1]}
telemetry:
  collector: h2
  watch:
    - {protocol: udp}
    - {protocol: tcp, every: 16}
