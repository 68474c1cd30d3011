# The most common cluster: an ordinary switch, and one spare server with two ports. Every worker
# aggregates too, so the controller roots trees on the spare's ports and on the workers.
version: 1
nodes:
  tor: {role: bridge}
  spare: {role: switch, memory: 64MiB}
  h0: {role: host, memory: 16MiB}
  h1: {role: host, memory: 16MiB}
  h2: {role: host, memory: 16MiB}
  h3: {role: host, memory: 16MiB}
  h4: {role: host, memory: 16MiB}
  h5: {role: host, memory: 16MiB}
  h6: {role: host, memory: 16MiB}
  h7: {role: host, memory: 16MiB}
links:
  - {ends: [h0, tor], rate: 25Mbit}
  - {ends: [h1, tor], rate: 25Mbit}
  - {ends: [h2, tor], rate: 25Mbit}
  - {ends: [h3, tor], rate: 25Mbit}
  - {ends: [h4, tor], rate: 25Mbit}
  - {ends: [h5, tor], rate: 25Mbit}
  - {ends: [h6, tor], rate: 25Mbit}
  - {ends: [h7, tor], rate: 25Mbit}
  - {ends: [spare, tor], rate: 25Mbit}
  - {ends: [spare, tor], rate: 25Mbit}
jobs:
  all: {workers: [h0, h1, h2, h3, h4, h5, h6, h7]}
