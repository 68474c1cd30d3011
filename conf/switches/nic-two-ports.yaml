# A spare server with two ports on one ordinary switch. Each port is an endpoint with its own
# address and forwards nothing, so the two make no loop.
# Ranks set WEIR_SWITCH=192.0.2.10,192.0.2.11 to use both.
# On ConnectX the kernel answers ARP, and must do so only on the interface that has the address:
#   sysctl -w net.ipv4.conf.all.arp_ignore=1 net.ipv4.conf.all.arp_announce=2
version: 1
cores: [2-5]
hugepages: on
aggregation:
  memory: 1GiB
  job_memory: 64MiB
# With tenants, a job needs one of their tokens in WEIR_TOKEN.
# tenants:
#   vision: {token_file: vision.token, memory: 512MiB}
#   speech: {token_file: speech.token, max_jobs: 4}
ports:
  p0: &uplink
    device: 0000:3b:00.0
    address: 192.0.2.10/24
    gateway: 192.0.2.1
    mtu: 9000
  p1:
    <<: *uplink
    device: 0000:3b:00.1
    address: 192.0.2.11/24
management:
  listen: 127.0.0.1:9480  # The API and /metrics.
