// How a rank and a lane connect a queue pair, and what their RDMA messages hold.
//
// Each message is a WRITE with immediate of one of Weir's datagrams. Going up it is written to
// kLaneAddress, and its immediate says that the rank has read all messages before that number.
// Going down, message n is written to slot n of the rank's ring, after a RingPrefix, and its
// immediate is n. An empty message going up asks for one going down, whose immediate is the next n.
#pragma once

#include <cstdint>

#include "dataplane/wire/roce/packet.hpp"
#include "dataplane/wire/weir/control.hpp"

namespace weir::wire {

// "WeirRoCE". No process has such an address, so switches on the way can tell whose packet it is.
inline constexpr uint64_t kLaneAddress = 0x5765'6972'526f'4345;

// A rank gives its queue pair to a lane this flow label. Most drivers make the UDP source port from
// it, as ibv_flow_label_to_udp_sport() does, and a switch's NIC can steer by that port.
constexpr uint32_t flow_label_for(uint16_t lane) { return 0x12c0 + lane; }
constexpr uint16_t source_port_for(uint16_t lane) { return 0xc000 | flow_label_for(lane); }

struct RingPrefix {
  uint32_t number = 0;   // Written first, so that a stale write to the slot shows.
  uint32_t balance = 0;  // Means nothing. Switches choose it to give the packet an ICRC they know.
};

inline constexpr uint32_t kMaxRingSlots = 1024;

// An admitted rank repeats this by UDP until it is answered.
struct Connect {
  static constexpr Type kType = Type::kConnect;
  Preamble preamble{.type = kType};
  uint16_t lane = 0;
  uint16_t path_mtu = 0;  // The most that the rank's port takes.
  uint64_t nonce = 0;     // Of the membership.
  uint32_t attempt = 0;   // A higher one replaces the queue pair.
  uint32_t queue_pair = 0;
  uint32_t first_psn = 0;
  uint32_t address = 0;  // IPv4, from the GID.
  uint64_t ring_address = 0;
  uint32_t ring_key = 0;
  uint32_t slot_bytes = 0;
  uint32_t slots = 0;  // A power of two.
  Service service{};
  uint8_t traffic_class = 0;
  uint16_t reserved = 0;
};

struct Connected {
  enum class Answer : uint8_t { kYes, kPortHasNoRoce, kNoQueuePairLeft, kBadTerms };

  static constexpr Type kType = Type::kConnected;
  Preamble preamble{.type = kType};
  uint16_t lane = 0;
  uint16_t path_mtu = 0;
  uint64_t nonce = 0;
  uint32_t attempt = 0;
  uint32_t queue_pair = 0;
  uint32_t first_psn = 0;
  uint32_t key = 0;
  Answer answer{};
  std::array<uint8_t, 7> reserved{};
};
static_assert(sizeof(Connect) >= sizeof(Connected), "no answer is longer than its question");

}  // namespace weir::wire
