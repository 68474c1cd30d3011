// What the job registry shows to management.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "dataplane/base/time.hpp"
#include "dataplane/wire/net/address.hpp"
#include "dataplane/wire/weir/quorum.hpp"

namespace weir::jobs {

struct RankView {
  uint16_t rank = 0;
  wire::Path path;
  bool gone = false;  // The rank left, or its port went down.
  Duration silent_for{};
  uint32_t calls_started = 0;
  uint32_t calls_finished = 0;
  bool is_aggregator = false;  // If set, `rank` is the first rank below it.
  wire::Lateness lateness;
};

struct JobView {
  enum class State : uint8_t { kForming, kRunning, kFailed };

  uint32_t id = 0;  // Never used twice while the switch runs. Names can repeat.
  std::string name;
  std::string tenant;
  State state = State::kForming;
  std::string failure;
  uint16_t world = 0;
  bool reproducible = false;
  uint8_t wire_version = 0;  // 0 unless the job holds a tree.
  uint32_t chunk_bytes = 0;
  uint32_t window = 0;  // The shortest that a lane allows now.
  uint32_t lanes = 0;
  uint64_t memory_bytes = 0;  // Reserved for it.
  uint64_t borrowed_bytes = 0;
  uint32_t slots = 0;       // In all lanes.
  uint32_t slots_open = 0;  // Waiting for contributions.
  uint32_t slots_held = 0;  // Keeping a result for children that may lack it.
  uint64_t bytes_in = 0;    // Payload counted into slots.
  uint64_t chunks_closed = 0;
  uint64_t results_resent = 0;
  uint64_t chunks_requested = 0;  // Chunks that NACKs asked children for.
  uint64_t chunks_passed = 0;     // Sent to the parent unsummed.
  std::optional<wire::Endpoint> parent;
  std::vector<RankView> ranks;  // Its children.
  // Forming: the ranks that have not joined. Running: those that a stuck collective waits for.
  std::vector<uint16_t> waiting_for;
};

struct Totals {
  uint64_t jobs_admitted = 0;
  uint64_t jobs_refused = 0;
  uint64_t jobs_failed = 0;
  uint32_t jobs_running = 0;
  uint64_t memory_reserved_bytes = 0;
  // The traffic of all jobs, including those that have ended.
  uint64_t bytes_in = 0;
  uint64_t chunks_closed = 0;
  uint64_t results_resent = 0;
  uint64_t chunks_requested = 0;
};

}  // namespace weir::jobs
