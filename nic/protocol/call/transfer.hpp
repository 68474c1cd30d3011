// A call in flight, as the channels see it.
#pragma once

#include <cstdint>

#include "dataplane/base/time.hpp"
#include "nic/protocol/call/operation.hpp"
#include "nic/protocol/call/replay_log.hpp"

namespace weir::host {

// How this rank takes part in a call with a quorum, or in its round, during the current epoch.
struct QuorumRole {
  wire::Bytes absent_bitmap;  // It goes before each payload of a partial call.
  bool is_direct = false;     // The rank sends direct requests, and no contributions.
  Time grace_ends_at = kNever;
};

struct Transfer {
  Operation operation;
  uint64_t pending = 0;  // Results that this epoch has yet to bring.
  uint64_t missing = 0;  // Results that no epoch has brought.
  wire::Flags last_result_flags = 0;
  ReplayLog replay;
  QuorumRole role;

  const wire::Call& call() const { return operation.call; }
};

}  // namespace weir::host
