// A call in flight, as the channels see it.
#pragma once

#include <cstdint>
#include <span>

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

// While a channel has a range of its chunks, that channel's thread reads the operation and the
// role, and writes the range's results and its part of the log. The rest is the session's.
struct Transfer {
  Operation operation;
  uint64_t pending = 0;  // Results that this epoch has yet to bring.
  wire::Flags last_result_flags = 0;
  ReplayLog replay;
  QuorumRole role;
  // Its place among the calls that have been split among trees, from 1.
  uint64_t stripe = 0;

  const wire::Call& call() const { return operation.call; }
  bool is_sync() const { return call().kind == wire::CallKind::kSync; }
};

// Where some chunks lie in the course of their call, from 0 to 1. Trees carry theirs side by side.
struct Portion {
  double begin = 0;
  double end = 1;
  bool keeps_step = true;  // A probe does not, with its own call or with an earlier one.

  bool ends_call() const { return end == 1; }
};

// Consecutive chunks of one call.
struct Chunks {
  Transfer* transfer = nullptr;
  uint32_t first_chunk = 0;
  uint32_t count = 0;
  Portion portion;
};

// An allreduce in place that keeps the highest of each i32.
inline Transfer sync_transfer(std::span<std::byte> fields) {
  const wire::Call call{.count = fields.size() / sizeof(int32_t),
                        .chunk_bytes = wire::kMinChunkBytes,
                        .dtype = wire::Dtype::kI32,
                        .op = wire::Op::kMax,
                        .kind = wire::CallKind::kSync};
  return {.operation = {.call = call, .send = fields.data(), .receive = fields.data()},
          .pending = wire::chunk_count(call, 1)};
}

}  // namespace weir::host
