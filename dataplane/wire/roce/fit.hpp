// Fitting RoCE packets to a link on the way, of which a queue pair's path MTU knows nothing.
#pragma once

#include <algorithm>
#include <cstdint>

#include "dataplane/wire/roce/connect.hpp"

namespace weir::wire {

// The longest UDP packet whose datagram would also cross the link in one RoCE packet.
constexpr uint32_t mtu_with_room_for_roce(uint32_t link_mtu) {
  constexpr uint32_t kExtraBytes = kRoceOverheadBytes + sizeof(RingPrefix) - kIpUdpBytes;
  return link_mtu - std::min(link_mtu, kExtraBytes);
}

}  // namespace weir::wire
