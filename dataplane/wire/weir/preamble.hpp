// What every packet of every wire version starts with.
#pragma once

#include <cstdint>

namespace weir::wire {

inline constexpr uint8_t kMagic = 'W';

// Ranks speak kVersion. Switches and controllers also serve the versions back to kOldestVersion.
inline constexpr uint8_t kVersion = 2;
inline constexpr uint8_t kOldestVersion = 1;

constexpr bool is_served(uint8_t version) {
  return version >= kOldestVersion && version <= kVersion;
}

enum class Type : uint8_t {
  // Data plane, between a child and a lane of its parent: see header.hpp.
  kContribution = 1,
  kResult = 2,
  kPoll = 3,
  kNack = 4,
  kAck = 5,
  kNewEpoch = 6,
  // Data plane, between one rank and the root, in calls with a quorum.
  kDirectRequest = 7,
  kDirectResult = 8,
  kRoundNotice = 9,
  kProbe = 10,
  kWait = 11,
  // Data plane, to and from a child that sends from a new address.
  kChallenge = 12,
  kResponse = 13,
  // Control plane: see control.hpp, plan.hpp, refusal.hpp and ../roce/connect.hpp.
  kWrongVersion = 16,  // Has the same number and layout in every version.
  kJoin = 17,
  kPending = 18,
  kAdmit = 19,
  kHeartbeat = 20,
  kStatus = 21,
  kAbort = 22,
  kEcho = 23,
  kEchoReply = 24,
  kPlanRequest = 25,
  kPlanPage = 26,
  kPing = 27,
  kRefusal = 28,
  kConnect = 40,
  kConnected = 41,
};

constexpr bool is_control(Type type) { return type >= Type::kWrongVersion; }

struct Preamble {
  uint8_t magic = kMagic;
  uint8_t version = kVersion;
  Type type{};
  uint8_t extension_words = 0;  // The 32-bit words between a data-plane header and its body.
};

}  // namespace weir::wire
