# Sets the keys that the examples in conf/switches leave at their defaults. It is only ever checked.
version: 1
name: every-key
cores: 3
udp_port: 4900
hugepages: off
aggregation: {memory: 64M, job_memory: 8 MiB, maxJobs: 9, max-chunk: 4096, window: 64, lease: 2500ms}
tenants:
  vision: {token_file: token.txt, memory: 32MiB}
  speech: {token: another, max_jobs: 3}
  guests: {memory: 15MB}
ports:
  - {name: up, interface: up, mac: "02:00:00:00:00:01", mtu: 4200, vlan: 3, vlans: [10, 20-22]}
  - {name: host, device: "net_af_xdp0,iface=host", vlan: 3, vlans: [10, 20-22]}
  - {name: routed, interface: routed, address: 10.1.0.1/24, queue: {rate: 12.5 GB/s}}
  - {name: udp, socket: "127.0.0.1:4950", queue: {limit: 2MiB}}
bridge: {ageing: 2min, max_macs: 512, addresses: {address: 10.0.0.1/24, vlan: 10}}
management: {socket: /run/every-key.sock, listen: "127.0.0.1:9481", token: third, telemetry: no}
telemetry:
  node: 7
  stamp: off
  collector: "10.1.0.9:32000"
  report_rate: 50
  int:
    dscp: 21
    max_hops: 5
    edge_ports: host
    sinks: 10.2.0.0/16
    watch: {protocol: tcp, from: 10.0.0.0/24, to: 10.2.1.0/24, source_port: 1000, port: 80, every: 3}
roce: {dscp: 26, cnp_dscp: 46}
faults: {loss: 2%, duplicate: 0.01, reorder: 3%, seed: 5}
