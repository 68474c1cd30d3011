// The messages with which ranks join a job, stay in it and leave it.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "dataplane/wire/bytes.hpp"
#include "dataplane/wire/weir/header.hpp"
#include "dataplane/wire/weir/quorum.hpp"

namespace weir::wire {

// Text in a fixed field, padded with zeros.
template <size_t kBytes>
struct Text {
  std::array<char, kBytes> chars{};

  static Text from(std::string_view text) {
    Text field;
    text.copy(field.chars.data(), kBytes);
    return field;
  }

  // Control characters become '?', since the text comes from the network and ends up in logs.
  std::string str() const {
    std::string text(chars.begin(), std::find(chars.begin(), chars.end(), '\0'));
    std::replace_if(
        text.begin(), text.end(), [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
    return text;
  }
};

inline constexpr size_t kMaxJobNameBytes = 128;

// The longest that a rank stays quiet while it joins, and once it is admitted.
inline constexpr auto kJoinInterval = std::chrono::milliseconds(50);
inline constexpr auto kHeartbeatInterval = std::chrono::milliseconds(250);

// Why a job or a join failed.
enum class Cause : uint8_t {
  kNone,
  kRefused,   // The switch would not admit the job.
  kMismatch,  // Ranks disagree.
  kTimeout,
  kPeer,     // A rank died, left or aborted.
  kSwitch,   // The switch stopped, restarted or went silent.
  kAborted,  // This rank's own caller aborted. Others see kPeer.
};

struct Failure {
  Cause cause = Cause::kNone;
  std::string reason;
  bool is_of_tree = false;  // A job with other trees can go on.
};

// A switch's answer to a packet of a version that it does not speak.
struct WrongVersion {
  static constexpr Type kType = Type::kWrongVersion;
  Preamble preamble{.type = kType};  // With the switch's version.
  std::array<uint8_t, 12>
      quoted{};  // Bytes 4 to 15 of that packet: they end with its nonce or key.
};

// Either side ends the job, or the switch refuses a join.
struct Abort {
  static constexpr Type kType = Type::kAbort;
  Preamble preamble{.type = kType};
  Cause cause = Cause::kNone;
  uint8_t is_of_tree = 0;
  uint16_t reserved = 0;
  uint64_t nonce = 0;
  Text<304> reason;
};

inline Abort abort_for(uint64_t nonce, const Failure& failure) {
  return {.cause = failure.cause,
          .is_of_tree = failure.is_of_tree,
          .nonce = nonce,
          .reason = decltype(Abort::reason)::from(failure.reason)};
}

inline Failure failure_in(const Abort& abort) {
  const bool is_known = abort.cause > Cause::kNone && abort.cause <= Cause::kAborted;
  return {is_known ? abort.cause : Cause::kSwitch, abort.reason.str(), abort.is_of_tree != 0};
}

// A rank asks for its seat, again and again until it is admitted or refused.
struct Join {
  static constexpr Type kType = Type::kJoin;
  Preamble preamble{.type = kType};
  uint16_t world = 0;
  uint16_t rank = 0;
  uint64_t nonce = 0;  // Random: tells this claim from any other, and vouches for the answers.
  uint64_t roll = 0;   // From the last Pending, to show that the rank is alive now.
  uint64_t run = 0;    // 0 at first. A running job that wants a lost tree back names itself here.
  uint16_t chunk_bytes = 0;  // The most that the rank's own link carries.
  uint8_t reproducible = 0;
  uint8_t trees = 1;  // How many switches the rank joins.
  Text<kMaxJobNameBytes> job;
  uint8_t tree_index = 0;  // This switch's place among them.
  std::array<uint8_t, 107> reserved{};
  QuorumTerms quorum;
  std::array<uint8_t, 32> signature{};  // Of all the above, keyed by the token; else zeros.
};

// The job is not complete yet.
struct Pending {
  static constexpr Type kType = Type::kPending;
  Preamble preamble{.type = kType};
  uint16_t absent_count = 0;
  uint16_t seat_is_taken = 0;  // A running job of this name has this rank already.
  uint64_t nonce = 0;
  uint64_t roll = 0;
  std::array<uint16_t, 8> absent{};  // The first of the ranks that have not joined.
};

// A child's terms in one tree. From a controller it has no lanes, and a plan follows: see plan.hpp.
struct Admit {
  static constexpr Type kType = Type::kAdmit;
  Preamble preamble{.type = kType};
  uint16_t tree = 0;
  uint16_t child = 0;
  uint64_t nonce = 0;
  uint64_t key = 0;
  uint32_t first_sequence = 0;
  uint32_t lease_ms = 0;
  uint32_t window = 0;  // Chunks a lane. A power of two.
  uint16_t chunk_bytes = 0;
  uint16_t lanes = 0;
  uint16_t member = 0;         // The rank's number in the tree.
  uint16_t uses_receipts = 0;  // Chunks that wait in a slot for other ranks are not in flight.
  uint32_t max_in_flight = 0;  // A lane; 0 for the window.
};

// How some ranks are doing: a heartbeat's sender and all below it, or in a status the whole job.
struct Standing {
  uint16_t slowest_rank = kEveryRank;
  uint16_t quietest_rank = kEveryRank;
  uint32_t calls_started = 0;   // By the slowest.
  uint32_t calls_finished = 0;  // By all.
  uint32_t silent_ms = 0;       // Of the quietest.
};

// A child renews its lease. In a tree that a controller installed, the first one attaches it.
struct Heartbeat {
  static constexpr Type kType = Type::kHeartbeat;
  static constexpr uint16_t kLeavesJob = 1;
  static constexpr uint16_t kLeavesTree = 2;  // For another plan's.

  Preamble preamble{.type = kType};
  uint16_t is_lingering = 0;  // It will leave once all have finished its calls, so news is urgent.
  uint16_t leaving = 0;
  uint64_t nonce = 0;
  Standing standing;
  uint32_t plan = 0;        // For a controller: the version in use.
  uint32_t lost_trees = 0;  // And how many of its trees do not work for this rank.
  uint16_t tree = 0;        // From an aggregator: its own number for the tree.
  std::array<uint8_t, 270> reserved{};
  Lateness latest;  // From an aggregator: the worst of the ranks below it.
};

// The answer to a heartbeat, or to a child's abort.
struct Status {
  static constexpr Type kType = Type::kStatus;
  Preamble preamble{.type = kType};
  uint16_t is_ready = 0;   // The tree is whole, up to its root.
  uint16_t may_leave = 0;  // The child's farewell or abort has arrived.
  uint64_t nonce = 0;
  Standing standing;
  uint32_t plan = 0;  // From a controller: its newest version for this job.
  uint32_t reserved = 0;
  Lateness own;     // The child's.
  Lateness latest;  // The worst of the job's ranks.
};

// A probe of the path, padded to any length. It may be sent to any lane's port. The reply has the
// same length, and the sender fills in only the nonce.
struct Echo {
  static constexpr Type kType = Type::kEcho;
  Preamble preamble{.type = kType};
  uint16_t mtu = 0;  // Of the switch's port.
  uint16_t lanes = 0;
  uint64_t nonce = 0;
};

// Anyone can send these, so they are padded: no answer is longer than its question.
static_assert(sizeof(Join) >= sizeof(Abort) && sizeof(Heartbeat) >= sizeof(Abort));
static_assert(sizeof(Join) <= sizeof(Header) + kMinChunkBytes, "they fit wherever a chunk does");

template <typename Message>
std::optional<Message> parse(Bytes datagram) {
  if (datagram.size() < sizeof(Message)) return std::nullopt;
  const auto message = load<Message>(datagram.data());
  if (message.preamble.type != Message::kType) return std::nullopt;
  return message;
}

// The token itself never crosses the network.
void sign(Join& join, std::string_view token);
bool is_signed_by(const Join& join, std::string_view token);

}  // namespace weir::wire
