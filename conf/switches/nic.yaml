# An aggregator on one port of a physical NIC. `weir doctor` checks the machine for it.
# Ranks set WEIR_SWITCH=192.0.2.10.
version: 1
cores: [2]  # On the NIC's NUMA node.
aggregation:
  memory: 256MiB
ports:
  p0:
    device: 0000:3b:00.0  # As `dpdk-devbind.py --status` lists it.
    address: 192.0.2.10/24
    gateway: 192.0.2.1
    mtu: 9000  # The whole path must carry it.
