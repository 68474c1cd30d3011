"""Run on a lab's host: `sniff` prints the IPv4 frames that come in, and `send` sends some.

Each takes an interface. Frames are lines of hexadecimal digits.
"""

import socket
import sys
import time

MOST_FRAMES = 5000
ETHER_TYPE_IPV4 = 0x0800
SO_RCVBUFFORCE = 33

if __name__ == "__main__":
    link = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    link.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 16 << 20)
    link.bind((sys.argv[2], ETHER_TYPE_IPV4))
    if sys.argv[1] == "sniff":
        print("listening", file=sys.stderr, flush=True)
        for _ in range(MOST_FRAMES):
            print(link.recv(65536).hex(), flush=True)
    else:
        for line in sys.stdin:
            link.send(bytes.fromhex(line))
            time.sleep(0.0002)
