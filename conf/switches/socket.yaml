# An aggregator on kernel UDP sockets: no root, hugepages or NIC.
#   weir switch -c conf/switches/socket.yaml
# Ranks set WEIR_SWITCH=127.0.0.1. For other machines, put this one's address here.
version: 1
ports:
  udp: {socket: 127.0.0.1}
