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
#include "dataplane/wire/weir/tree_params.hpp"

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

// The longest time between a rank's joins, and between its heartbeats.
inline constexpr auto kJoinInterval = std::chrono::milliseconds(50);
inline constexpr auto kHeartbeatInterval = std::chrono::milliseconds(250);
// An error names a rank that has been silent for this long.
inline constexpr auto kNotableSilence = 8 * kHeartbeatInterval;

inline constexpr auto kShortestLease = std::chrono::milliseconds(100);
inline constexpr auto kLongestLease = std::chrono::hours(24);

// Why a job or a join failed.
enum class Cause : uint8_t {
  kNone,
  kRefused,   // The switch would not admit the job.
  kMismatch,  // Ranks disagree.
  kTimeout,
  kPeer,     // A rank died, left or aborted.
  kSwitch,   // The switch stopped, restarted or went silent.
  kAborted,  // This rank's own caller aborted. Other ranks see kPeer.
};

struct Failure {
  Cause cause = Cause::kNone;
  std::string reason;
  bool is_of_tree = false;   // Only one tree has failed, so a job with other trees can go on.
  bool is_farewell = false;  // A rank has left the job, and taken one of its aggregators along.
};

// The answer to a packet of a version that the receiver does not serve.
struct WrongVersion {
  static constexpr Type kType = Type::kWrongVersion;
  Preamble preamble{.type = kType};  // With the receiver's newest version.
  // Bytes 4 to 15 of that packet, which end with its nonce.
  std::array<uint8_t, 12> quoted{};
};

// Either side ends the job, or the switch refuses a join.
struct Abort {
  static constexpr Type kType = Type::kAbort;
  Preamble preamble{.type = kType};
  Cause cause = Cause::kNone;
  uint8_t is_of_tree = 0;
  uint8_t is_farewell = 0;
  uint8_t reserved = 0;
  uint64_t nonce = 0;
  Text<304> reason;
};

inline Abort abort_for(uint64_t nonce, const Failure& failure) {
  return {.cause = failure.cause,
          .is_of_tree = failure.is_of_tree,
          .is_farewell = failure.is_farewell,
          .nonce = nonce,
          .reason = decltype(Abort::reason)::from(failure.reason)};
}

inline Failure failure_in(const Abort& abort) {
  const bool is_known = abort.cause > Cause::kNone && abort.cause <= Cause::kAborted;
  return {is_known ? abort.cause : Cause::kSwitch, abort.reason.str(), abort.is_of_tree != 0,
          abort.is_farewell != 0};
}

// A rank repeats this request until it is admitted or refused. The preamble has the oldest version
// that the rank speaks, and answers come in that version until the job is admitted.
struct Join {
  static constexpr Type kType = Type::kJoin;
  Preamble preamble{.type = kType};
  uint16_t world = 0;
  uint16_t rank = 0;
  uint64_t nonce = 0;      // Random. It names this membership, and authenticates the answers.
  uint64_t challenge = 0;  // Echoed from the last Pending, to show that the rank is alive now.
  uint64_t run = 0;        // 0 at first. A running job that rejoins a lost tree names itself here.
  uint16_t chunk_bytes = 0;  // The most that the rank's path carries, once it echoes a challenge.
  uint8_t reproducible = 0;
  uint8_t trees = 1;  // How many switches the rank joins.
  Text<kMaxJobNameBytes> job;
  uint8_t tree_index = 0;  // This switch's place among those.
  uint8_t newest_version = kVersion;
  uint16_t aggregator_port = 0;      // The rank's own, if a controller may plan with it.
  Features features = kAllFeatures;  // Those that the rank supports.
  uint32_t lease_ms = 0;             // The lease that it asks for, or 0.
  uint32_t plan = 0;  // With a run, at a controller: the newest plan that the rank has heard of.
  std::array<uint8_t, 92> reserved{};
  QuorumParams quorum;
  std::array<uint8_t, 32> signature{};  // Of all the above, keyed by the token; else zeros.
};

// The answer to a join while the job is not complete, and to a child at an address that it has not
// proved.
struct Pending {
  static constexpr Type kType = Type::kPending;
  Preamble preamble{.type = kType};
  uint16_t absent_count = 0;
  uint16_t rank_is_taken = 0;  // A running job of this name has this rank already.
  uint64_t nonce = 0;
  uint64_t challenge = 0;
  std::array<uint16_t, 8> absent{};  // The first of the ranks that have not joined.
};

// A rank's place in one tree. Unlike the other messages, this is the decoded form: its layout
// differs between versions.
struct Admit {
  static constexpr Type kType = Type::kAdmit;
  uint16_t tree = 0;   // The parent's number for the tree.
  uint16_t child = 0;  // The rank's number among the parent's children.
  uint64_t nonce = 0;
  TreeParams params;
  uint32_t lease_ms = 0;
  uint16_t member = 0;         // The rank's number in the whole tree.
  bool uses_acks = false;      // Chunks that wait in a slot for other ranks are not in flight.
  uint32_t max_in_flight = 0;  // For each lane; 0 for the window.
  // A controller has no lanes, and sends a plan of trees next: see plan.hpp.
  bool is_from_controller = false;

  bool operator==(const Admit&) const = default;
};

// How far some ranks have come: in a heartbeat, the sender and all ranks below it; in a status, the
// whole job.
struct Progress {
  uint16_t slowest_rank = kEveryRank;
  uint16_t quietest_rank = kEveryRank;
  uint32_t calls_started = 0;   // By the slowest rank.
  uint32_t calls_finished = 0;  // By all ranks.
  uint32_t silent_ms = 0;       // Of the quietest rank.
};

// A child renews its lease. In a tree that a controller installed, the first heartbeat attaches it.
struct Heartbeat {
  static constexpr Type kType = Type::kHeartbeat;
  static constexpr uint16_t kLeavesJob = 1;
  static constexpr uint16_t kLeavesTree = 2;  // The child moves to another plan's trees.

  Preamble preamble{.type = kType};
  uint16_t wants_fresh_status = 0;  // The parent must not answer from its cache.
  uint16_t leaving = 0;
  uint64_t nonce = 0;
  Progress progress;
  uint32_t plan = 0;        // To a controller: the version in use.
  uint32_t lost_trees = 0;  // To a controller: how many of that plan's trees do not work.
  uint16_t tree = 0;        // From an aggregator: its own number for the tree.
  uint16_t attempt = 0;     // With the next, the sender's epoch.
  uint8_t recovery_tree = 0;
  std::array<uint8_t, 3> padding{};
  uint64_t challenge = 0;  // Echoed from the last Pending.
  std::array<uint8_t, 256> reserved{};
  Lateness latest;  // From an aggregator: the worst of the ranks below it.
};

// The answer to a heartbeat, or to a child's abort.
struct Status {
  static constexpr Type kType = Type::kStatus;
  Preamble preamble{.type = kType};
  uint16_t is_ready = 0;   // The tree is whole, up to its root.
  uint16_t may_leave = 0;  // The child's leaving heartbeat or its abort has arrived.
  uint64_t nonce = 0;
  Progress progress;
  uint32_t plan = 0;         // From a controller: its newest version for this job.
  uint16_t chunk_bytes = 0;  // Below a root: the most that the path up to it carries.
  uint16_t reserved = 0;
  Lateness own;     // The child's.
  Lateness latest;  // The worst of the job's ranks.
};

// A probe of the path, padded to any length. It may be sent to any lane's port. The reply has the
// same length, and the sender fills in only the nonce.
struct Echo {
  static constexpr Type kType = Type::kEcho;
  Preamble preamble{.type = kType};
  uint16_t mtu = 0;    // Of the switch's port, or of its route back if that is less.
  uint16_t lanes = 0;  // A controller has none.
  uint64_t nonce = 0;
};

inline constexpr size_t kMaxControlBytes = sizeof(Join);

// Anyone can send these two, so they are padded: no answer is longer than its question.
static_assert(sizeof(Join) == sizeof(Abort) && sizeof(Heartbeat) == sizeof(Abort));
static_assert(kMaxControlBytes <= kHeaderBytes + kMinChunkBytes,
              "it must fit wherever a chunk does");

// A control message as it travels.
class ControlDatagram {
 public:
  template <typename Layout>
  explicit ControlDatagram(const Layout& layout) : size_(sizeof layout) {
    static_assert(sizeof layout <= kMaxControlBytes);
    std::ranges::copy(bytes_of(layout), bytes_.begin());
  }

  Bytes bytes() const { return {bytes_.data(), size_}; }

 private:
  std::array<std::byte, kMaxControlBytes> bytes_{};
  size_t size_;
};

// Encodes a message for a peer that speaks `version`.
template <typename Message>
ControlDatagram encode(Message message, uint8_t version) {
  message.preamble.version = version;
  return ControlDatagram(message);
}
ControlDatagram encode(const Join& join, uint8_t version);
ControlDatagram encode(const Admit& admit, uint8_t version);

// Decodes a message of any version that is served. Its preamble keeps the sender's version.
template <typename Message>
std::optional<Message> parse(Bytes datagram) {
  if (datagram.size() < sizeof(Message)) return std::nullopt;
  const auto message = load<Message>(datagram.data());
  if (message.preamble.type != Message::kType) return std::nullopt;
  return message;
}
template <>
std::optional<Join> parse<Join>(Bytes datagram);
template <>
std::optional<Admit> parse<Admit>(Bytes datagram);

// Every control message has its nonce in the same place. The datagram must be as long as an Echo.
inline uint64_t nonce_of(Bytes datagram) { return load<Echo>(datagram.data()).nonce; }

// The token itself never crosses the network.
void sign(Join& join, std::string_view token);
bool is_signed_by(const Join& join, std::string_view token);

}  // namespace weir::wire
