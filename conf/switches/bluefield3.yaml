# A BlueField-3 that sums the ranks of its host and of two virtual functions, on its first port.
# Install it as /etc/weir/p0.yaml and start weir-dpu@p0. docs/bluefield.md has the steps.
version: 1
name: p0
cores: [8-15]  # Of 16. The rest serve the DPU's own system, or its second port.
hugepages: on
aggregation:
  memory: 1GiB
  job_memory: 128MiB
ports:  # Named as `ip link` names them, with an MTU of at least the host's.
  p0: {device: "0000:03:00.0", mtu: 9000}
  pf0hpf: {device: "0000:03:00.0,representor=[65535]", mtu: 9000}  # 65535 is the host's PF.
  pf0vf0: {device: "0000:03:00.0,representor=[0]", mtu: 9000}
  pf0vf1: {device: "0000:03:00.0,representor=[1]", mtu: 9000}
dpu:
  uplink: p0
  hosts:  # With several, hardware forwards only if it knows the addresses behind each.
    - {port: pf0hpf, macs: ["02:00:00:00:01:00"]}
    - {port: pf0vf0, macs: ["02:00:00:00:01:01"]}
    - {port: pf0vf1, macs: ["02:00:00:00:01:02"]}
bridge:
  addresses: [192.0.2.101/24]  # A free address on the host's network.
routes:
  - {to: default, via: 192.0.2.1}
# For the controller, on the out-of-band port:
# management: {listen: "198.51.100.101:9480", token_file: management.token}
