# Four ranks on this machine, over shared memory. Each takes the port of its local rank:
#   WEIR_MEMIF=/tmp/weir-memif.sock WEIR_SWITCH=127.0.0.1
version: 1
name: memif
x-socket: &socket /tmp/weir-memif.sock  # On a shared machine, use a folder of your own.
ports:
  udp: {socket: 127.0.0.1}  # For ranks that lack the DPDK transport.
  rank0: {memif: {socket: *socket, id: 0}}
  rank1: {memif: {socket: *socket, id: 1}}
  rank2: {memif: {socket: *socket, id: 2}}
  rank3: {memif: {socket: *socket, id: 3}}
