# Four hosts with a link to each of two switches. A job has a tree on each rail.
version: 1
nodes:
  rail0: {role: switch, memory: 32MiB}
  rail1: {role: switch, memory: 32MiB}
  h0: {role: host}
  h1: {role: host}
  h2: {role: host}
  h3: {role: host}
links:
  - {ends: [h0, rail0], rate: 50Mbit}
  - {ends: [h1, rail0], rate: 50Mbit}
  - {ends: [h2, rail0], rate: 50Mbit}
  - {ends: [h3, rail0], rate: 50Mbit}
  - {ends: [h0, rail1], rate: 50Mbit}
  - {ends: [h1, rail1], rate: 50Mbit}
  - {ends: [h2, rail1], rate: 50Mbit}
  - {ends: [h3, rail1], rate: 50Mbit}
jobs:
  all: {workers: [h0, h1, h2, h3]}
