# Three racks of two hosts with agents. Traffic from `store` to `archive` fills leaf0's uplink.
version: 1
nodes:
  spine: {role: switch, memory: 128MiB}
  leaf0: {role: switch, memory: 128MiB}
  leaf1: {role: switch, memory: 128MiB}
  leaf2: {role: switch, memory: 128MiB}
  h0: &worker {role: host, gpus: 4, cpus: 32}
  h1: *worker
  h2: *worker
  h3: *worker
  h4: *worker
  h5: *worker
  store: {role: host}  # With no GPUs or CPUs, it has no agent.
  archive: {role: host}
links:
  - {ends: [h0, leaf0], rate: 20Mbit}
  - {ends: [h1, leaf0], rate: 20Mbit}
  - {ends: [h2, leaf1], rate: 20Mbit}
  - {ends: [h3, leaf1], rate: 20Mbit}
  - {ends: [h4, leaf2], rate: 20Mbit}
  - {ends: [h5, leaf2], rate: 20Mbit}
  - {ends: [store, leaf0], rate: 20Mbit}
  - {ends: [archive, spine], rate: 20Mbit}
  - {ends: [leaf0, spine], rate: 20Mbit}
  - {ends: [leaf1, spine], rate: 20Mbit}
  - {ends: [leaf2, spine], rate: 20Mbit}
agents:
  token: only-for-the-lab  # Elsewhere, use token_file.
