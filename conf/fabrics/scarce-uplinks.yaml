# Two racks whose switches only forward, on uplinks half as fast as a host's link. Jobs sum in their
# own ranks, rack by rack, if they have WEIR_RANK_TREES=auto. Others have only the server.
version: 1
nodes:
  core: {role: bridge}
  rack0: {role: bridge}
  rack1: {role: bridge}
  server: {role: host, memory: 32MiB}
  h0: {role: host}
  h1: {role: host}
  h2: {role: host}
  h3: {role: host}
  h4: {role: host}
  h5: {role: host}
links:
  - {ends: [h0, rack0], rate: 40Mbit}
  - {ends: [h1, rack0], rate: 40Mbit}
  - {ends: [h2, rack0], rate: 40Mbit}
  - {ends: [h3, rack1], rate: 40Mbit}
  - {ends: [h4, rack1], rate: 40Mbit}
  - {ends: [h5, rack1], rate: 40Mbit}
  - {ends: [server, core], rate: 40Mbit}
  - {ends: [rack0, core], rate: 20Mbit}
  - {ends: [rack1, core], rate: 20Mbit}
jobs:
  all: {workers: [h0, h1, h2, h3, h4, h5]}
