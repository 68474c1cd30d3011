# An aggregator on two NICs that act as one, and goes on if either link fails.
# Ranks set WEIR_SWITCH=192.0.2.10.
version: 1
cores: [2]
ports:
  p0:
    # Mode 1 is active-backup. With mode=4,xmit_policy=l34 both carry traffic, by LACP.
    device: net_bonding0,mode=1,member=0000:3b:00.0,member=0000:3b:00.1
    mode: endpoint
    address: 192.0.2.10/24
    gateway: 192.0.2.1
    mtu: 9000
