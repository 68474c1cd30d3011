# A server with two ports behind an ordinary switch, for which a Linux bridge stands.
version: 1
nodes:
  tor: {role: bridge}
  spare: {role: switch, memory: 64MiB}
  h0: {role: host}
  h1: {role: host}
  h2: {role: host}
  h3: {role: host}
links:
  - {ends: [h0, tor], rate: 50Mbit}
  - {ends: [h1, tor], rate: 50Mbit}
  - {ends: [h2, tor], rate: 50Mbit}
  - {ends: [h3, tor], rate: 50Mbit}
  - {ends: [spare, tor], rate: 100Mbit}
  - {ends: [spare, tor], rate: 100Mbit}
jobs:
  all: {workers: [h0, h1, h2, h3]}
