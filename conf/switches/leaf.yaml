# A leaf between real hosts: two bridged ports for them, and two routed uplinks with ECMP.
# Ranks set WEIR_SWITCH=192.0.2.1, which is also their gateway.
version: 1
cores: [2, 3]
x-host: &host
  mode: bridge
  vlan: 10
  mtu: 9000
  queue: {limit: 4MiB, ecn: {kmin: 200KiB, kmax: 800KiB, pmax: 20%}}
x-uplink: &uplink
  mode: routed
  mtu: 9000
ports:
  host0: {<<: *host, device: "0000:3b:00.0"}
  host1: {<<: *host, device: "0000:3b:00.1"}
  up0: {<<: *uplink, device: "0000:5e:00.0", address: 198.51.100.1/31}
  up1: {<<: *uplink, device: "0000:5e:00.1", address: 198.51.100.3/31}
bridge:
  addresses:
    - {address: 192.0.2.1/24, vlan: 10}
routes:
  - {to: default, via: [198.51.100.0, 198.51.100.2]}
