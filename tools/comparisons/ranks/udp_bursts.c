// Cross traffic. The sender keeps to MEGABITS in every odd PERIOD of the monotonic clock, and is
// silent in the even ones. Both ends stop after SECONDS.
//
// Usage: udp_bursts ADDRESS SECONDS [MEGABITS PERIOD]
// Without the last two, it receives at ADDRESS.
#include <arpa/inet.h>
#include <stdint.h>
#include <unistd.h>

#include "tools/comparisons/ranks/driven.h"

enum { kPort = 5201, kPayloadBytes = 1448, kTickMicroseconds = 1000 };

int main(int argc, char** argv) {
  require(argc == 3 || argc == 5, "usage: udp_bursts ADDRESS SECONDS [MEGABITS PERIOD]");
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(kPort)};
  require(inet_pton(AF_INET, argv[1], &address.sin_addr) == 1, "bad address");
  const double end = now() + strtod(argv[2], NULL);
  const int udp = socket(AF_INET, SOCK_DGRAM, 0);
  if (argc == 3) {
    // The kernel drops what is not read, and sends no ICMP error for a bound port.
    require(bind(udp, (struct sockaddr*)&address, sizeof address) == 0, "cannot bind");
    return (int)sleep((unsigned)(end - now()) + 1);
  }

  const double per_second = strtod(argv[3], NULL) * 1e6 / 8 / kPayloadBytes;
  const double period = strtod(argv[4], NULL);
  static const char payload[kPayloadBytes];
  double owed = 0;
  for (double last = now(); last < end; usleep(kTickMicroseconds)) {
    const double time = now();
    if ((uint64_t)(time / period) % 2 == 1) owed += (time - last) * per_second;
    last = time;
    const int due = (int)owed;
    owed -= due;
    for (int datagram = 0; datagram < due; ++datagram) {
      const ssize_t sent =
          sendto(udp, payload, sizeof payload, 0, (struct sockaddr*)&address, sizeof address);
      require(sent == sizeof payload, "cannot send");
    }
  }
  return 0;
}
