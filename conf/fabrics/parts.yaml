# Three switches that can each hold a third of a model, and a parameter server. Job "reserved"
# gives each part a tree and memory of its own. Job "shared" takes slots as they are free.
version: 1
x-model: &model [112KB, 112KB, 112KB, 112KB, 112KB, 112KB, 112KB, 112KB, 112KB, 112KB, 112KB, 112KB]
nodes:
  top: {role: switch, memory: 1MiB}
  leaf0: {role: switch, memory: 1MiB}
  leaf1: {role: switch, memory: 1MiB}
  server: {role: host, memory: 64MiB}
  h0: {role: host}
  h1: {role: host}
  h2: {role: host}
  h3: {role: host}
  h4: {role: host}
  h5: {role: host}
  h6: {role: host}
  h7: {role: host}
links:
  - {ends: [h0, leaf0], rate: 20Mbit}
  - {ends: [h1, leaf0], rate: 20Mbit}
  - {ends: [h2, leaf0], rate: 20Mbit}
  - {ends: [h3, leaf0], rate: 20Mbit}
  - {ends: [h4, leaf1], rate: 20Mbit}
  - {ends: [h5, leaf1], rate: 20Mbit}
  - {ends: [h6, leaf1], rate: 20Mbit}
  - {ends: [h7, leaf1], rate: 20Mbit}
  - {ends: [leaf0, top], rate: 80Mbit}
  - {ends: [leaf1, top], rate: 80Mbit}
  - {ends: [server, top], rate: 20Mbit}
jobs:
  reserved: {workers: [h0, h1, h2, h3, h4, h5, h6, h7], root: server, parts: *model}
  shared: {workers: [h0, h1, h2, h3, h4, h5, h6, h7], root: server, parts: *model, memory: shared}
