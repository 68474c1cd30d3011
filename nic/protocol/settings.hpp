// What a rank asks for when it joins a job.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "dataplane/base/time.hpp"
#include "dataplane/wire/net/address.hpp"
#include "dataplane/wire/weir/quorum.hpp"
#include "nic/protocol/roster.hpp"

namespace weir::host {

class Connector;
class OwnAggregator;
class RemoteGroup;

// What a rank joins.
enum class Role : uint8_t {
  kSwitch,         // Or a controller.
  kRendezvous,     // In a job with no switch, it carries the roster and is then left.
  kOwnRendezvous,  // The same, in this process.
  kRank,           // A rank's aggregator.
};

struct TreeSettings {
  wire::Endpoint endpoint;
  uint64_t nonce = 0;  // Random, not 0, and new for every tree of every session.
  uint32_t max_chunk_bytes = wire::kMaxChunkBytes;
  uint32_t max_in_flight = 256;  // How many packets the transport can receive without dropping.
  // Whether that many may only wait to be received, while more are on their way.
  bool may_fill_path = false;
  uint32_t max_in_lane = UINT32_MAX;  // How many of those one lane's queue holds.
  uint32_t train_bytes = 0;     // How much the transport sends at the cost of one packet, if more.
  uint32_t queued_if_slow = 0;  // See CongestionWindow::Limits.
  Role role = Role::kSwitch;
  uint16_t rank = 0;  // With Role::kRank, whose aggregator it is.
  // In place of the job's own.
  std::optional<std::string> token;
  std::optional<uint32_t> lease_ms;
};

struct RankTreeSettings {
  RosterEntry own;
  TreeSettings each;  // A nonce, and the transport's limits.
  OwnAggregator* aggregator = nullptr;
};

// What decides each tree's share of a call.
enum class Balance : uint8_t { kTelemetry, kStall, kStatic };

// These are part of the protocol, so all ranks must have the same. The simulator shrinks them, to
// meet many syncs in a short job.
struct SyncRules {
  uint64_t bytes = uint64_t{1} << 20;  // A sync follows so many bytes or calls, times its spacing.
  uint64_t calls = 32;
  uint64_t most_copied_bytes = uint64_t{48} << 20;  // Of the calls that have finished.
  // For the split between switches and ranks. Less would time the scheduler and the latency.
  Duration least_timed = std::chrono::milliseconds(20);
  uint64_t least_timed_chunks = 32;  // Of a call.
  // A call of so many chunks is handed out in segments. Each has at least so many for each tree,
  // and lasts for about that time.
  uint32_t least_segmented_chunks = 32;
  uint32_t least_segment_chunks = 8;
  uint32_t first_segment_chunks = 32;  // For each lane, while no pace is known.
  Duration segment_time = std::chrono::milliseconds(8);
};

struct Settings {
  std::string job;
  std::string token;
  uint16_t world = 1;
  uint16_t rank = 0;
  bool reproducible = false;
  Duration timeout = std::chrono::seconds(60);
  uint32_t lease_ms = 0;  // With 0, the switches choose.
  Balance balance = Balance::kTelemetry;
  wire::QuorumParams quorum;  // For the calls that have none of their own.
  std::vector<TreeSettings> trees;
  Connector* connector = nullptr;  // Null for a transport that needs no connections.
  SyncRules sync;
  std::vector<RemoteGroup*> remote_groups;     // One for each thread but the session's own.
  std::optional<RankTreeSettings> rank_trees;  // The job has them if all its ranks offer this.
  // In such a job, so many of the first calls are the library's, and are not numbered as the
  // user's.
  uint32_t setup_calls = 0;

  bool has_switches() const { return trees.front().role == Role::kSwitch; }
};

}  // namespace weir::host
