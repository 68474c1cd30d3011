# A BlueField-2 that sums its host's ranks, on its first port. Install it as /etc/weir/p0.yaml and
# start weir-dpu@p0. docs/bluefield.md has the steps.
version: 1
name: p0
cores: [4-7]  # Of 8. The rest serve the DPU's own system, or its second port.
hugepages: on
aggregation:
  memory: 512MiB
  job_memory: 64MiB
ports:  # Named as `ip link` names them, with an MTU of at least the host's.
  p0: {device: "0000:03:00.0", mtu: 9000}
  pf0hpf: {device: "0000:03:00.0,representor=[65535]", mtu: 9000}  # 65535 is the host's PF.
dpu:
  uplink: p0
  hosts: [pf0hpf]
bridge:
  addresses: [192.0.2.101/24]  # A free address on the host's network.
routes:
  - {to: default, via: 192.0.2.1}
# For the controller, on the out-of-band port:
# management: {listen: "198.51.100.101:9480", token_file: management.token}
