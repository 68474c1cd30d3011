# A leaf where INT begins for RoCEv2 on its way to another rack, and ends for what comes back.
version: 1
name: leaf0
ports:
  hosts: {device: "0000:3b:00.0", mode: routed, address: 10.0.1.1/24, mtu: 4200}
  # With room for the records of 8 hops.
  uplink: {device: "0000:3b:00.1", mode: routed, address: 10.255.0.2/30, mtu: 4600}
routes:
  - {to: 10.0.0.0/16, via: 10.255.0.1}
telemetry:
  node: 11
  collector: 10.0.1.9
  int:
    udp_port: 5555  # RoCEv2 keeps its DSCP, and so its lossless class.
    edge_ports: [hosts]
    sinks: [10.0.2.0/24]
    watch:
      - {protocol: udp, port: 4791, every: 1000}
